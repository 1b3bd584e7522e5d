//! Fuzzes the readers of the files that a user gives to `--attach`: the cluster's description,
//! client properties, and stores of keys and certificates.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::fs::write(FILE.path(), data).unwrap();
    floodmark::fuzz::attach(FILE.path());
});
