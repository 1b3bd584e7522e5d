//! The secrets that floodmark has been given, so that it writes none of them.
//!
//! Text is masked where it comes in from another program, and a setting where it is written out.
//! A finished file is never masked, since a password such as `kafka` would take its field names too.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

use regex_lite::{Regex, RegexBuilder};

/// What stands in place of a secret.
pub const MASK: &str = "[secret]";

static KNOWN: RwLock<Registry> = RwLock::new(Registry { secrets: BTreeSet::new(), pattern: None });

/// The secrets that have been registered.
struct Registry {
    secrets: BTreeSet<String>,
    /// A pattern that matches any of the secrets.
    pattern: Option<Regex>,
}

/// From now on, [`mask`] hides `secret`. Each line of a secret, as of a PEM key, is hidden by itself.
pub fn register(secret: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let count = known.secrets.len();
    let lines = secret.lines().map(str::trim).filter(|line| !line.is_empty());
    known.secrets.extend(lines.map(str::to_owned));
    if known.secrets.len() == count {
        return;
    }
    // One secret may begin with another, so the longest is tried first.
    let mut secrets = Vec::from_iter(&known.secrets);
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    let spellings: Vec<String> = secrets.iter().map(|secret| spellings_of(secret)).collect();
    let pattern = RegexBuilder::new(&spellings.join("|")).size_limit(usize::MAX).build();
    known.pattern = Some(pattern.expect("every character of a secret was escaped"));
}

/// A pattern for `secret` as it is, and as JSON, Python, Java or a URL would escape it.
fn spellings_of(secret: &str) -> String {
    let spell = |character: char| {
        if character.is_ascii_alphanumeric() {
            return character.to_string();
        }
        let text = character.to_string();
        let unicode: String = text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let bytes: String = text.bytes().map(|byte| format!(r"(?:%|\\+x){byte:02x}")).collect();
        let tab = if character == '\t' { r"|\\+t" } else { "" };
        format!(r"(?i:{unicode}|{bytes}|\\*{}{tab})", regex_lite::escape(&text))
    };
    secret.chars().map(spell).collect()
}

/// `text`, with [`MASK`] in place of every secret that has been registered.
pub fn mask(text: &str) -> Cow<'_, str> {
    match &KNOWN.read().unwrap_or_else(PoisonError::into_inner).pattern {
        Some(pattern) => pattern.replace_all(text, MASK),
        None => Cow::Borrowed(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_a_program_escapes_it() {
        let secret = "FAKE \"é\\/😀;1";
        register("FAKE-a");
        register("FAKE-ab\r\n\r\nFAKE-second-line\n");
        register(secret);
        let once = serde_json::to_string(secret).unwrap();
        let twice = serde_json::to_string(&once).unwrap();
        for (text, wanted) in [
            (secret, "[secret]"),
            (&once, "\"[secret]\""),
            (&twice, r#""\"[secret]\"""#),
            (r"FAKE \u0022\u00E9\u005c\/\ud83d\ude00;1", "[secret]"),
            ("FAKE%20%22%C3%A9%5C%2F%F0%9F%98%80%3B1", "[secret]"),
            (r"FAKE-ab\nFAKE-second-line", r"[secret]\n[secret]"),
            ("FAKE-b is none", "FAKE-b is none"),
        ] {
            assert_eq!(mask(text), wanted, "{text}");
        }
    }
}
