//! What a user gives in Kafka's own words, and how much of it a release may see.
//!
//! A run's files get attached to tickets. So a property is used only if the release defines it, and not
//! as a password. No message here has a property's value.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use floodmark_words::nearest_word;

use super::install::Definitions;
use super::server::properties::{self, Meaning, Properties, SECRET, Scope};
use crate::exit::bad_input;

const UNDEFINED: &str = "this release does not define it";
/// Stands for a name that may be a piece of a value, such as a line of a key.
const STRAY_LINES: &str = "(lines that are no property)";

/// Each wins over the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// A `server.properties`, which was written for another cluster.
    File,
    /// A scenario, which may be the record of a run that let more through.
    Stored,
    Flag,
}

/// A setting under floodmark's short name, or a property in its scope.
pub(super) struct Entry {
    pub(super) origin: Origin,
    pub(super) scope: Option<Scope>,
    pub(super) name: String,
    pub(super) value: String,
}

#[derive(Debug, Default)]
pub(super) struct Sifted {
    /// Under floodmark's short names. A later one wins.
    pub(super) settings: Vec<(String, String)>,
    pub(super) properties: Properties,
    /// The reason for each name.
    pub(super) left_out: BTreeMap<String, &'static str>,
}

/// `defined` has the release's properties in a scope, if Kafka is the one to ask.
pub(super) fn sift(
    mut entries: Vec<Entry>,
    defined: impl Fn(Scope) -> Result<Option<Arc<Definitions>>>,
) -> Result<Sifted> {
    let mut sifted = Sifted::default();
    entries.sort_by_key(|entry| entry.origin);
    for Entry { origin, scope, name, value } in entries {
        let Some(scope) = scope else {
            sifted.settings.push((name, value));
            continue;
        };
        let defined = defined(scope)?;
        let kind = defined.as_ref().map(|all| all.get(&name).map(String::as_str));
        let why = match (kind, properties::meaning(scope, &name, &value)) {
            (Some(Some("password")), _) => SECRET,
            (_, Meaning::Reserved(why)) => why,
            (Some(None), _) => UNDEFINED,
            (_, Meaning::Setting(key, value)) => {
                sifted.settings.push((key.into(), value));
                continue;
            }
            (_, Meaning::Free) => {
                sifted.properties.insert((scope, name), value);
                continue;
            }
        };
        let shown = match origin {
            Origin::File if is_a_name(&name) => name,
            Origin::File => STRAY_LINES.into(),
            Origin::Stored if [SECRET, UNDEFINED].contains(&why) => scope.join(&name),
            Origin::Stored | Origin::Flag => {
                let known = defined.iter().flat_map(|all| all.keys()).map(String::as_str);
                let nearest = nearest_word(&name, known).filter(|_| why == UNDEFINED);
                let hint = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
                return Err(bad_input(format!("cannot set {}: {why}{hint}", scope.join(&name))));
            }
        };
        sifted.left_out.insert(shown, why);
    }
    Ok(sifted)
}

fn is_a_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c);
    text == "listeners" || text == "port" || (text.contains('.') && text.chars().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sifted(entries: &[(Origin, &str, &str)]) -> Result<Sifted> {
        let entry = |&(origin, key, value): &(Origin, &str, &str)| {
            let (scope, name) = Scope::split(key).map_or((None, key), |it| (Some(it.0), it.1));
            Entry { origin, scope, name: name.into(), value: value.into() }
        };
        let defined =
            [("num.io.threads", "int"), ("min.insync.replicas", "int"), ("a.key", "password")];
        let defined = Arc::new(defined.map(|(name, kind)| (name.into(), kind.into())).into());
        sift(entries.iter().map(entry).collect(), |scope| {
            Ok((scope != Scope::Client).then(|| Arc::clone(&defined)))
        })
    }

    #[test]
    fn a_file_gives_only_what_the_release_defines_and_any_setting_wins_over_it() {
        let names =
            ["num.io.threads", "min.insync.replicas", "a.key", "x.license", "log.dirs", "MIIEv"];
        let keys = names.map(|name| Scope::Broker.join(name));
        let file = keys.iter().map(|key| (Origin::File, key.as_str(), "1"));
        let all: Vec<_> = [(Origin::Stored, "min-isr", "3")].into_iter().chain(file).collect();
        let sifted = sifted(&all).unwrap();
        assert_eq!(
            sifted.settings,
            [("min-isr".into(), "1".into()), ("min-isr".into(), "3".into())]
        );
        assert_eq!(sifted.properties, [((Scope::Broker, names[0].into()), "1".into())].into());
        assert!(sifted.left_out.keys().eq([STRAY_LINES, "a.key", "log.dirs", "x.license"]));
    }

    #[test]
    fn a_secret_is_refused_in_a_flag_and_left_out_of_an_old_run() {
        for key in ["broker.a.key", "broker.x.license", "topic.x.license", "client.ssl.key.pem"] {
            let error = sifted(&[(Origin::Flag, key, "FAKE")]).unwrap_err().to_string();
            assert!(error.contains(key) && !error.contains("FAKE"), "{error}");
            let old = sifted(&[(Origin::Stored, key, "FAKE")]).unwrap();
            assert!(old.properties.is_empty() && old.left_out.keys().eq([key]), "{old:?}");
        }
    }

    #[test]
    fn a_refusal_has_the_true_reason() {
        for (origin, key, wanted) in [
            (Origin::Stored, "topic.cleanup.policy", "lets a correct Kafka drop records"),
            (Origin::Flag, "broker.num.io.thread", "did you mean `num.io.threads`?"),
            (Origin::Flag, "broker.broker.session.timeout.ms", UNDEFINED),
        ] {
            let error = sifted(&[(origin, key, "1")]).unwrap_err().to_string();
            assert!(error.contains(wanted), "{error}");
        }
    }
}
