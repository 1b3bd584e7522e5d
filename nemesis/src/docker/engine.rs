//! The `docker` command, and a janitor that removes what was made with it however floodmark ends.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::{HostError, lock};

pub(super) const DOCKER: &str = "docker";
const COMMAND_LIMIT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 1 << 20;

/// What floodmark needs of Docker, each with the arguments of a `docker` command that tests for it.
pub const DOCKER_NEEDS: [(&str, &[&str]); 3] = [
    ("run the docker command; install Docker", &["--version"]),
    // That flag is the newest thing that floodmark uses. An older plugin refuses it, even with `--help`.
    (
        "run `docker compose create`; install Docker's compose plugin, 2.16 or later",
        &["compose", "create", "--remove-orphans=false", "--help"],
    ),
    ("reach a Docker engine; start one, or check DOCKER_HOST and your rights", &["version"]),
];

/// One run's share of the Docker engine: everything that is named or labelled after `project`.
pub(super) struct Engine {
    pub(super) project: String,
    /// A folder for the files that Docker reads.
    pub(super) folder: PathBuf,
    /// This is `None` once the project has been removed.
    janitor: Mutex<Option<Janitor>>,
}

/// A shell that removes the run's containers, network and image when its input ends. Every command
/// holds that pipe open too, so the removal comes after whatever a command was still making when
/// floodmark died.
struct Janitor {
    shell: Child,
    lifeline: PipeWriter,
}

impl Engine {
    /// Checks that Docker works. The error names whichever of the command, its compose plugin and
    /// the engine is missing.
    pub(super) async fn open() -> Result<Self, HostError> {
        for (need, args) in DOCKER_NEEDS {
            output(Command::new(DOCKER).args(args).stdin(Stdio::null()), need).await?;
        }
        Self::with_janitor()
            .map_err(|cause| HostError::Io { action: "prepare for Docker".into(), cause })
    }

    fn with_janitor() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("floodmark-docker-").tempdir()?;
        let project = format!("floodmark-{:012x}", unique()? >> 16);
        let (input, lifeline) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", include_str!("sweep.sh"), "floodmark-janitor", &project])
            .arg(folder.path())
            .stdin(input)
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        let janitor = Mutex::new(Some(Janitor { shell, lifeline }));
        Ok(Self { project, folder: folder.keep(), janitor })
    }

    /// Runs `docker` in the folder, and returns what it printed. `action` says what for.
    pub(super) async fn docker(
        &self,
        action: &str,
        args: &[impl AsRef<OsStr> + Sync],
    ) -> Result<String, HostError> {
        let lifeline = match lock(&self.janitor).as_ref() {
            Some(janitor) => janitor.lifeline.try_clone().map_err(refusal(action))?,
            None => return Err(HostError::ShutDown),
        };
        output(Command::new(DOCKER).args(args).current_dir(&self.folder).stdin(lifeline), action)
            .await
    }

    pub(super) fn write(&self, name: impl AsRef<Path>, content: &str) -> Result<(), HostError> {
        let path = self.folder.join(name);
        std::fs::write(&path, content).map_err(HostError::on_path("write", &path))
    }

    /// Removes the project. The janitor says so on standard error if it cannot.
    pub(super) async fn sweep(&self) {
        let Some(Janitor { mut shell, lifeline }) = lock(&self.janitor).take() else { return };
        drop(lifeline);
        let _ = timeout(COMMAND_LIMIT, shell.wait()).await;
    }
}

fn unique() -> io::Result<u64> {
    use rand::TryRng;
    rand::rngs::SysRng.try_next_u64().map_err(|error| io::Error::other(error.to_string()))
}

pub(super) fn refusal<E: ToString>(action: &str) -> impl FnOnce(E) -> HostError {
    move |cause| HostError::Docker { action: action.to_owned(), cause: cause.to_string() }
}

/// Runs a command to its end. One that is cut short can leave things that bear no name yet, such as
/// the layers of an image. So it is kept from Ctrl-C, and writes to files, which outlast floodmark
/// as pipes do not.
async fn output(command: &mut Command, action: &str) -> Result<String, HostError> {
    let run = async {
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
        let mut child = command.spawn()?;
        let Ok(status) = timeout(COMMAND_LIMIT, child.wait()).await else {
            child.start_kill()?;
            return Err(io::Error::other(format!("docker gave no answer in {COMMAND_LIMIT:?}")));
        };
        if status?.success() { read(stdout) } else { Err(io::Error::other(read(stderr)?)) }
    };
    run.await.map_err(refusal(action))
}

fn read(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
