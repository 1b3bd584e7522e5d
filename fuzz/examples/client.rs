//! Fuzzes the readers of a client file, which describes an external Kafka client, and of the lines
//! that the client's program prints.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::fs::write(FILE.path(), data).unwrap();
    floodmark::fuzz::client(FILE.path());
});
