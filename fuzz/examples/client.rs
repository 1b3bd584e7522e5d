//! A client's file, and the lines that its program prints.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::fs::write(FILE.path(), data).unwrap();
    floodmark::fuzz::client(FILE.path());
});
