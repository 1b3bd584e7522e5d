//! One host's wall clock, shifted by libfaketime. That reads its offset from a file at each look at
//! the clock, so a read of the file proves that the clock was read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io};

use nix::mount::{MsFlags, mount};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::{FileDraft, HostError, WallClock, WasRead, lock};

const LIBRARY: &str = "faketime/libfaketimeMT.so.1";
const OWN_LIBRARY: &str = "FLOODMARK_LIBFAKETIME";
/// libfaketime leaves two files here for each process that is killed.
const SHARED_MEMORY: &str = "/dev/shm";

/// The [`WallClock`] of a netns host.
pub struct Clock {
    library: PathBuf,
    file: PathBuf,
}

impl Clock {
    /// The path of libfaketime. The error says how to get it.
    pub fn library() -> Result<PathBuf, String> {
        let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        let usual = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
        let mut places = usual.map(|folder| Path::new(folder).join(LIBRARY)).to_vec();
        if let Some(own) = env::var_os(OWN_LIBRARY) {
            places = Vec::from_iter(std::path::absolute(own));
        }
        places.into_iter().find(|path| path.is_file()).ok_or(format!(
            "the fault clock needs libfaketime: install it (`apt install libfaketime` on Debian), \
             or set {OWN_LIBRARY} to the path of libfaketimeMT.so.1"
        ))
    }

    /// A clock that is right, with its file in `folder`. The process must have been through [`enter`](super::enter).
    pub fn new(folder: &Path) -> Result<Clock, HostError> {
        let make = || {
            let library = Clock::library().map_err(io::Error::other)?;
            fs::create_dir_all(folder)?;
            let clock = Clock { library, file: folder.canonicalize()?.join("clock-offset") };
            hide_shared_memory(&clock.file)?;
            clock.write(0, |_| Ok(())).map(|()| clock)
        };
        make().map_err(HostError::on_path("set up a clock in", folder))
    }

    /// Writes the clock's offset. Each offset gets a new file, so that no process reads half of
    /// one.
    fn write<T>(&self, seconds: i64, prepare: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let draft = FileDraft::with_content(&self.file, format!("{seconds:+}\n").as_bytes())?;
        let prepared = prepare(draft.path())?;
        draft.commit().map(|()| prepared)
    }
}

impl WallClock for Clock {
    fn env(&self) -> Vec<(OsString, OsString)> {
        let mut preload = self.library.clone().into_os_string();
        preload.extend(env::var_os("LD_PRELOAD").into_iter().flat_map(|it| [":".into(), it]));
        let all: [(_, OsString); 6] = [
            ("LD_PRELOAD", preload),
            ("FAKETIME_TIMESTAMP_FILE", self.file.clone().into()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            // With this fix on, a JVM's timed waits would return at once.
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
            ("NO_FAKE_STAT", "1".into()),
        ];
        all.map(|(name, value)| (name.into(), value)).into()
    }

    fn shift(&self, seconds: i64) -> Result<WasRead, HostError> {
        let watch = |file: &Path| {
            let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
            watch.add_watch(file, AddWatchFlags::IN_ACCESS | AddWatchFlags::IN_ONESHOT)?;
            Ok(watch)
        };
        let watch = self.write(seconds, watch).map_err(HostError::on_path("write", &self.file))?;
        Ok(Box::new(move || {
            let events = watch.read_events().unwrap_or_default();
            events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_ACCESS))
        }))
    }
}

/// Gives these namespaces shared memory of their own, which ends with them.
fn hide_shared_memory(needed: &Path) -> io::Result<()> {
    static IS_HIDDEN: Mutex<bool> = Mutex::new(false);
    let mut is_hidden = lock(&IS_HIDDEN);
    if !super::is_inside() {
        return Err(io::Error::other("floodmark is not in namespaces of its own"));
    } else if needed.starts_with(SHARED_MEMORY) {
        return Err(io::Error::other(format!("choose a folder outside {SHARED_MEMORY}")));
    } else if !*is_hidden {
        mount(Some("tmpfs"), SHARED_MEMORY, Some("tmpfs"), MsFlags::MS_NOSUID, None::<&str>)?;
        *is_hidden = true;
    }
    Ok(())
}
