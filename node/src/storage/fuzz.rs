//! Holds the body of the fuzz target for log recovery, which needs this crate's private modules.

use std::fs;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use super::frame::{self, HEADER_BYTES};
use super::log_file::LogFile;
use crate::error::Fatal;
use crate::ids::Offset;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

/// Recovers a log file that is built from `data`, and panics if that shows a bug.
pub fn log(data: &[u8]) {
    let bytes: Vec<u8> = data.split(|&byte| byte == b'\n').flat_map(seal).collect();
    recover(&bytes, true);
    recover(&bytes, false);
}

/// Gives a line that begins with `+` a valid header, since mutation seldom finds a checksum.
fn seal(line: &[u8]) -> Vec<u8> {
    let [b'+', body @ ..] = line else { return line.to_vec() };
    let mut frame = [&[0; HEADER_BYTES], body].concat();
    frame::seal(&mut frame);
    frame
}

/// Checks that recovery refuses a file untouched, or keeps a prefix of whole records.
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
