//! A replica's log file, as recovery finds it.

#![no_main]
#![allow(dead_code)]

#[path = "../../node/src/error.rs"]
mod error;
#[path = "../../node/src/storage/frame.rs"]
mod frame;
#[path = "../../node/src/ids.rs"]
mod ids;
#[path = "../../node/src/storage/log_file.rs"]
mod log_file;
#[path = "../../node/src/record.rs"]
mod record;

/// What `ids` needs of the node's settings.
mod settings {
    pub(crate) const MAX_NODES: usize = 7;
}

use std::fs;
use std::sync::LazyLock;

use crc32c::crc32c;
use error::Fatal;
use ids::Offset;
use log_file::LogFile;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

/// Mutation seldom finds a checksum, so each line that begins with `+` is given a true header.
fn seal(data: &[u8]) -> Vec<u8> {
    let piece = |line: &[u8]| match line {
        [b'+', body @ ..] => {
            let words = [(body.len() as u32).to_le_bytes(), crc32c(body).to_le_bytes()].concat();
            [&words, &crc32c(&words).to_le_bytes()[..], body].concat()
        }
        _ => line.to_vec(),
    };
    data.split(|&byte| byte == b'\n').flat_map(piece).collect()
}

/// Recovery refuses a file untouched, or keeps a prefix of it that is whole.
fn recover(bytes: &[u8], may_be_torn: bool) {
    let open = |may_be_torn| LogFile::open(FILE.path().into(), may_be_torn, |_, _| ());
    fs::write(FILE.path(), bytes).unwrap();
    let opened = open(may_be_torn);
    let left = fs::read(FILE.path()).unwrap();
    match opened {
        Ok((log, dropped)) => {
            assert!(may_be_torn || dropped == 0);
            assert_eq!(left, bytes[..bytes.len() - dropped as usize]);
            assert_eq!(open(false).unwrap().0.leo(), log.leo());
            match log.read(Offset(0)..log.leo(), u64::MAX) {
                Ok(records) => assert_eq!(records.len() as u64, log.leo().0),
                Err(error) => assert!(matches!(error, Fatal::Corrupt { .. }), "{error}"),
            }
        }
        Err(error) => assert!(matches!(error, Fatal::Corrupt { .. }) && left == bytes, "{error}"),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let bytes = seal(data);
    recover(&bytes, true);
    recover(&bytes, false);
});
