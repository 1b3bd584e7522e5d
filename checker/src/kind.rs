//! The kinds of anomaly, with their names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! kinds {
    ($($variant:ident $name:literal $description:literal,)*) => {
        /// A kind of anomaly, gravest first. Names are Jepsen's where it has one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $description] $variant,)*
        }

        impl Kind {
            /// Every kind, in order.
            pub const ALL: &'static [Kind] = &[$(Kind::$variant),*];

            /// The name used in results and on the command line, such as `lost-write`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Kind::$variant => $name,)*
                }
            }

            /// What the kind means, in one sentence.
            pub fn describe(self) -> &'static str {
                match self {
                    $(Kind::$variant => $description,)*
                }
            }
        }
    };
}

kinds! {
    LostWrite "lost-write" "A committed record is gone from the log.",
    LostRead "lost-read" "A record that a consumer was served, but that was never acknowledged, is gone from the log.",
    InconsistentOffsets "inconsistent-offsets" "Two values were seen at one offset.",
    ReplicaDivergence "replica-divergence" "Two replicas ended with different records below both their high watermarks.",
    Unseen "unseen" "An acknowledged record never reached a consumer, not even in the final read.",
    TornTransaction "torn-transaction" "Part of a transaction reached consumers, and the rest never did.",
    Duplicate "duplicate" "One value was seen at two offsets.",
    G1a "G1a" "A consumer was served a value whose send had failed.",
    Phantom "phantom" "A consumer was served a value that nobody sent to that key.",
    FutureRead "future-read" "A consumer was served a value before its send began.",
    PrecommittedRead "precommitted-read" "A transaction polled a value that it had not yet committed.",
    UnassignedRead "unassigned-read" "A consumer was served a key that it was not assigned.",
    IntPollSkip "int-poll-skip" "A consumer passed over a record within one call.",
    IntNonmonotonicPoll "int-nonmonotonic-poll" "A consumer went back or stood still within one call.",
    PollSkip "poll-skip" "A consumer passed over a record between two calls.",
    NonmonotonicPoll "nonmonotonic-poll" "A consumer went back or stood still between two calls.",
    IntNonmonotonicSend "int-nonmonotonic-send" "The sends of one call landed out of order.",
    NonmonotonicSend "nonmonotonic-send" "The sends of one producer landed out of order.",
    StaleAppend "stale-append" "A send landed below one that was acknowledged before it began.",
    G1c "G1c" "Transactions form a cycle, each reading what the one before it sent.",
    NodeCrash "node-crash" "A node exited without being asked to.",
    IntSendSkip "int-send-skip" "Another record landed between two sends of one call. Kafka allows this.",
    G0 "G0" "Transactions' sends interleave, so that none of them comes first. Kafka allows this.",
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Kind`]'s. Its message offers the nearest name, and all the others.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a kind of anomaly{hint}; the kinds are {names}", hint = hint(.0), names = names())]
pub struct UnknownKind(String);

fn hint(word: &str) -> String {
    let nearest = floodmark_words::nearest_word(word, Kind::ALL.iter().map(|kind| kind.name()));
    nearest.map_or_else(String::new, |name| format!(" (did you mean `{name}`?)"))
}

fn names() -> String {
    Kind::ALL.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}

impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(name: &str) -> Result<Self, UnknownKind> {
        let found = Kind::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownKind(name.to_owned()))
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
