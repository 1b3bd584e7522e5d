//! Quotes commands so that a user can paste them into a shell.

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(text);
    quoted.expect("only a zero byte can be refused, and that is allowed").into_owned()
}

/// A program and its arguments, as a shell takes them.
pub fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_word_back_unchanged() {
        for text in ["runs/latest", "", "it's $(here) `now`", "é \"x\"; y\n"] {
            let script = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
