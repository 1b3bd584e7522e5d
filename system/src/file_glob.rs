//! Which files of a data folder a disk fault may hit.

use std::path::Path;
use std::str::FromStr;

use glob::{MatchOptions, Pattern};

/// A glob for files in a node's data folder. A glob without a `/` matches a file's name, in any
/// folder.
#[derive(Clone, derive_more::Display)]
pub struct FileGlob(Pattern);

impl FileGlob {
    pub fn any() -> Self {
        FileGlob(Pattern::new("*").expect("that is a glob"))
    }

    pub fn matches(&self, file: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let name = file.file_name().filter(|_| !self.0.as_str().contains('/'));
        self.0.matches_path_with(name.map_or(file, Path::new), options)
    }
}

impl FromStr for FileGlob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches("./");
        if text.split('/').any(|part| ["", ".."].contains(&part)) {
            return Err(format!("`{text}` must name files inside the data folder, like `*.log`"));
        }
        Pattern::new(text)
            .map(FileGlob)
            .map_err(|error| format!("`{text}` is no glob: {}", error.msg))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_anywhere_and_a_path_from_the_top() {
        let matches = |glob: &str, file| glob.parse::<FileGlob>().unwrap().matches(Path::new(file));
        assert!(matches("*.log", "log-0/00.log") && matches("./log-0/*", "log-0/00.log"));
        assert!(matches("**/msgs/*.blk", "a/b/msgs/1.blk") && matches("*", "a/.lock"));
        assert!(!matches("log-0/*", "old/log-0/00.log") && !matches("a/*", "a/b/c"));
        for outside in ["../*", "/etc/passwd", "a/../../b", "", "[a"] {
            assert!(outside.parse::<FileGlob>().is_err(), "{outside}");
        }
    }
}
