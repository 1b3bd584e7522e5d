//! A target's settings, as `list settings` shows them.

/// The meanings of the settings that the built-in log and Kafka have in common.
const SHARED: [(&str, &str); 12] = [
    ("strategy", "Where a follower cuts its log; see `list strategies`"),
    ("acks", "What a send waits for: all, 1 or 0"),
    ("min-isr", "With fewer replicas in sync, acks=all is refused"),
    ("unclean-election", "A replica that is out of sync may be elected"),
    ("elr", "Keep eligible leader replicas (KIP-966)"),
    ("fsync", "Sync each record to disk before it counts"),
    ("idempotence", "Producers retry, and the leader drops the copies"),
    ("partitions", "How many partitions the log has"),
    ("session-timeout", "The silence after which a node is taken for dead"),
    ("lag-limit", "How long a follower may lag and stay in the ISR"),
    ("fetch-wait", "How long the leader holds an idle follower's fetch"),
    ("checkpoint-interval", "How often high watermarks are written to disk"),
];

/// One setting of a target, with its default and its meaning.
pub struct Setting {
    pub name: String,
    /// The default value. It is empty if the setting has none.
    pub default: String,
    pub meaning: &'static str,
}

impl Setting {
    pub fn new(name: &str, default: impl ToString, meaning: &'static str) -> Self {
        Setting { name: name.into(), default: default.to_string(), meaning }
    }

    /// A setting whose meaning is in `own`, or else among those that targets share.
    pub fn explained(name: &str, default: String, own: &[(&str, &'static str)]) -> Self {
        let known = own.iter().chain(&SHARED).find(|(key, _)| *key == name);
        Setting::new(name, default, known.map_or("", |(_, meaning)| meaning))
    }
}
