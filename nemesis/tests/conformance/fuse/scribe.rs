//! The process that takes the model's steps on a real disk, and compares the two after each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::{env, ptr};

use nix::libc;

use super::model::{FOLDER, Id, Mapping, Model, Step};

/// The variable that holds the seed, and how many lives have gone before.
pub(super) const TASK: &str = "CONFORMANCE_SCRIBE";

#[test]
#[ignore = "not a test: the suite runs it as a child process"]
fn write() {
    let Ok(task) = env::var(TASK) else { return };
    let (seed, lives) = task.split_once(' ').unwrap();
    let mut model = Model::new(seed.parse().unwrap());
    for _ in 0..lives.parse().unwrap() {
        model.live(|_, _| {});
    }
    env::set_current_dir(env::var_os("DATA").unwrap()).unwrap();
    fs::create_dir_all(FOLDER).unwrap();
    compare(Path::new("."), &model);

    let open = |name| File::options().read(true).write(true).open(name).unwrap();
    let mut files = model.names.iter().map(|(name, id)| (*id, open(name))).collect();
    model.live(|step, model| {
        take(step, &mut files);
        // Opening a file would write back the mapping that is meant to stay dirty.
        if !matches!(step, Step::Map { then: Mapping::Keep, .. }) {
            compare(Path::new("."), model);
        }
        // This also leaves every page in the kernel's cache, for the power loss to contradict.
        for id in &model.open {
            let mut bytes = vec![0; files[id].metadata().unwrap().len() as usize];
            files[id].read_exact_at(&mut bytes, 0).unwrap();
            assert!(bytes == model.files[*id].now, "open file {id} differs");
        }
    });
    println!("\ndone {task}");
    loop {
        std::thread::park();
    }
}

/// Asserts that the listings, lengths and bytes under `root` are the model's.
pub(super) fn compare(root: &Path, model: &Model) {
    let entries = [root, &root.join(FOLDER)].map(|folder| fs::read_dir(folder).unwrap());
    let entries = entries.into_iter().flatten().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().unwrap().is_file());
    let mut listed: Vec<_> = files.map(|entry| entry.path()).collect();
    listed.sort();
    assert_eq!(listed, Vec::from_iter(model.names.keys().map(|name| root.join(name))));
    for (name, id) in &model.names {
        let path = root.join(name);
        let now = &model.files[*id].now;
        assert_eq!(fs::metadata(&path).unwrap().len(), now.len() as u64, "{name}");
        assert!(fs::read(path).unwrap() == *now, "{name} differs");
    }
}

fn take(step: &Step, files: &mut BTreeMap<Id, File>) {
    match step {
        Step::Create(name, id) => File::create_new(name).map(|file| drop(files.insert(*id, file))),
        Step::Append(id, bytes) => {
            let mut file = &files[id];
            file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(bytes))
        }
        Step::Write { file, at, bytes } => files[file].write_all_at(bytes, *at as u64),
        Step::AppendSynced(name, bytes) => {
            let file = File::options().append(true).custom_flags(libc::O_SYNC).open(name);
            file.and_then(|mut file| file.write_all(bytes))
        }
        Step::Map { file, at, bytes, then } => return map(&files[file], *at, bytes, *then),
        Step::Resize(id, length) => files[id].set_len(*length as u64),
        Step::Sync(id) if id % 2 == 0 => files[id].sync_all(),
        Step::Sync(id) => files[id].sync_data(),
        Step::Rename(from, to) => fs::rename(from, to),
        Step::Link(from, to) => fs::hard_link(from, to),
        Step::Unlink(name) => fs::remove_file(name),
    }
    .unwrap();
}

#[allow(unsafe_code)]
fn map(file: &File, at: usize, bytes: &[u8], then: Mapping) {
    let length = file.metadata().unwrap().len() as usize;
    assert!(at + bytes.len() <= length);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is new and covers the whole file, the bytes lie within it, and nothing
    // else changes the file meanwhile.
    unsafe {
        let start =
            libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(start, libc::MAP_FAILED);
        ptr::copy_nonoverlapping(bytes.as_ptr(), start.cast::<u8>().add(at), bytes.len());
        if then == Mapping::Sync {
            assert_eq!(libc::msync(start, length, libc::MS_SYNC), 0);
        }
        if then != Mapping::Keep {
            assert_eq!(libc::munmap(start, length), 0);
        }
    }
}
