mod error;
use crate::History;
pub use error::ReadError;
impl History {
    /// Reads a history from a file, a run's folder or a Jepsen store folder.
    pub fn open(path: &std::path::Path) -> Result<History, ReadError> {
        Err(ReadError::input(None, "the reader is not built yet").in_file(path))
    }
    /// Reads a history from a stream.
    pub fn read(_input: impl std::io::Read) -> Result<History, ReadError> {
        Err(ReadError::input(None, "the reader is not built yet"))
    }
}
