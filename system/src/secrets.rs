//! Which settings are secrets, and how they are shown.

use std::borrow::Cow;
use std::sync::LazyLock;

pub use floodmark_nemesis::secrets::{MASK, mask, register};
use regex_lite::{Captures, Regex};

/// A property is taken for a credential if its name has one of these, whatever separates its words.
const CREDENTIAL_WORDS: [&str; 13] = [
    "accesskey",
    "apikey",
    "authorization",
    "credential",
    "jaas",
    "license",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
    "userinfo",
];
/// It is also taken for one if its name ends with one of these.
const CREDENTIAL_ENDINGS: [&str; 5] = ["auth", "key", "pass", "pem", "pwd"];

/// Whether a setting is a client's property that looks like a credential.
pub fn is_credential(key: &str, value: &str) -> bool {
    let Some(name) = key.strip_prefix("client.") else { return false };
    let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let is_named_so = CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
        || CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending));
    let is_switch = value.to_lowercase().parse::<bool>().is_ok();
    let is_url_with_login = value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    (is_named_so && !is_switch && !name.ends_with("ms")) || is_url_with_login
}

/// A setting's value as a file, a page or the terminal may show it.
pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_credential(key, value) { MASK } else { value }
}

/// A line of a user's TOML file as an error may quote it. Its secrets need not have been registered.
pub fn shown_line(line: &str) -> Cow<'_, str> {
    static PROPERTY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"["']?(client\.[\w.-]+)["']?\s*=\s*("(?:\\.|[^"\\])+"|'[^']+'|\S.*)"#;
        Regex::new(pattern).expect("the pattern is a constant")
    });
    PROPERTY.replace_all(line, |found: &Captures| match is_credential(&found[1], &found[2]) {
        true => format!("\"{}\" = \"{MASK}\"", &found[1]),
        false => found[0].to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_line_loses_its_credentials_and_nothing_else() {
        let shown =
            shown_line(r#"s = { client.linger.ms = "5", client.password = "a\"b", x = 1 }"#);
        assert_eq!(
            shown,
            r#"s = { client.linger.ms = "5", "client.password" = "[secret]", x = 1 }"#
        );
        assert!(!shown_line(r#""client.token" = "FAKE never closed"#).contains("closed"));
    }

    #[test]
    fn a_credential_is_known_by_its_name_or_by_a_login_in_its_url() {
        for (key, value, is_secret) in [
            ("client.sasl_plain_password", "x", true),
            ("client.SaslPassword", "x", true),
            ("client.basic.auth.user.info", "a:b", true),
            ("client.api-key", "x", true),
            ("client.proxy", "http://a:b@host", true),
            ("client.proxy", "http://host", false),
            ("client.key.serializer", "x", false),
            ("client.use_token", "True", false),
            ("client.token.refresh.ms", "100", false),
            ("acks", "all", false),
        ] {
            assert_eq!(is_credential(key, value), is_secret, "{key}={value}");
        }
    }
}
