//! Fuzzes the readers of what a user writes: a TOML file in any encoding, and the templates of a
//! target file.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::fs::write(FILE.path(), data).unwrap();
    floodmark::fuzz::toml(FILE.path());
    floodmark::fuzz::template(&String::from_utf8_lossy(data));
});
