//! Works out what a run's topics may drop, from their own properties and the brokers' defaults.

use anyhow::Result;
use floodmark_history::Cleanup;
use floodmark_system::{WorkloadKind, refuse};

use super::ClusterConfig;
use super::properties::{PropertyMap, Scope};
use super::user_settings::UserSetting;

/// A topic's property, and those of a broker that it falls back to. Each of those has the number of
/// the topic's units in one of its own.
pub(crate) struct TopicProperty {
    pub(crate) name: &'static str,
    fallbacks: &'static [(&'static str, i64)],
}

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

const POLICY: TopicProperty =
    TopicProperty { name: "cleanup.policy", fallbacks: &[("log.cleanup.policy", 1)] };
const RETENTION_MS: TopicProperty = TopicProperty {
    name: "retention.ms",
    fallbacks: &[
        ("log.retention.ms", 1),
        ("log.retention.minutes", MINUTE_MS),
        ("log.retention.hours", HOUR_MS),
    ],
};
const RETENTION_BYTES: TopicProperty =
    TopicProperty { name: "retention.bytes", fallbacks: &[("log.retention.bytes", 1)] };
const TOMBSTONE_RETENTION_MS: TopicProperty = TopicProperty {
    name: "delete.retention.ms",
    fallbacks: &[("log.cleaner.delete.retention.ms", 1)],
};
const DIRTY_RATIO: TopicProperty = TopicProperty {
    name: "min.cleanable.dirty.ratio",
    fallbacks: &[("log.cleaner.min.cleanable.ratio", 1)],
};
const TIMESTAMP_TYPE: TopicProperty = TopicProperty {
    name: "message.timestamp.type",
    fallbacks: &[("log.message.timestamp.type", 1)],
};
pub(crate) const SEGMENT_MS: TopicProperty = TopicProperty {
    name: "segment.ms",
    fallbacks: &[("log.roll.ms", 1), ("log.roll.hours", HOUR_MS)],
};

/// Kafka keeps a tombstone for a day, unless it is told otherwise.
const USUAL_TOMBSTONE_RETENTION_MS: u64 = 24 * HOUR_MS as u64;
/// The workload `compacted` keeps one for this long, so that a run sees tombstones go.
const QUICK_TOMBSTONE_RETENTION_MS: u64 = 500;
/// With these, the workload `compacted` has each partition cleaned a few times a second.
const QUICK_COMPACTION: [(TopicProperty, &str); 2] = [(SEGMENT_MS, "300"), (DIRTY_RATIO, "0.01")];
/// With these, a broker cleans and deletes as soon as the topic lets it, and not minutes later.
const PROMPT_CLEANUP: [(&str, &str); 3] = [
    ("log.cleaner.backoff.ms", "200"),
    ("log.initial.task.delay.ms", "250"),
    ("log.retention.check.interval.ms", "250"),
];
/// No record of a workload, and no marker, takes more of a segment than this with its batch's header.
const MOST_BYTES_AN_OFFSET: u64 = 128;

fn names(policy: &str, wanted: &str) -> bool {
    policy.split(',').any(|name| name.trim().eq_ignore_ascii_case(wanted))
}

/// Whether an entry has the topics compacted.
pub(super) fn asks_for_compaction(entry: &UserSetting) -> bool {
    let is_policy = match entry.scope {
        Some(Scope::Topic) => entry.name == POLICY.name,
        Some(Scope::Broker) => entry.name == POLICY.fallbacks[0].0,
        Some(Scope::Client) | None => false,
    };
    is_policy && names(&entry.value, "compact")
}

/// Whether a topic's property can move the start of its logs.
pub(crate) fn may_move_the_start(name: &str, value: &str) -> bool {
    name.starts_with("retention.") || (name == POLICY.name && value != "compact")
}

impl ClusterConfig {
    /// The value that the user has given `property`, and what a number there must be multiplied by.
    fn given(&self, property: &TopicProperty) -> Option<(&str, i64)> {
        let of_broker = |&(name, unit)| Some((self.property(Scope::Broker, name)?, unit));
        let of_topic = self.property(Scope::Topic, property.name).map(|value| (value, 1));
        of_topic.or_else(|| property.fallbacks.iter().find_map(of_broker))
    }

    pub(crate) fn gives(&self, property: &TopicProperty) -> bool {
        self.given(property).is_some()
    }

    /// The limit that the user has given. A negative number means that there is none.
    fn limit(&self, property: &TopicProperty) -> Option<u64> {
        let (value, unit) = self.given(property)?;
        value.trim().parse::<i64>().ok()?.saturating_mul(unit).try_into().ok()
    }

    fn is_workload_compacted(&self) -> bool {
        self.workload.kind == WorkloadKind::Compacted
    }

    /// The topics' `cleanup.policy`.
    fn policy(&self) -> &str {
        let given = self.given(&POLICY).map(|(policy, _)| policy);
        match self.is_workload_compacted() {
            true => given.filter(|policy| names(policy, "compact")).unwrap_or("compact"),
            false => given.unwrap_or("delete"),
        }
    }

    /// Whether records may be deleted from the start of a log.
    pub(crate) fn allows_deletion(&self) -> bool {
        names(self.policy(), "delete")
    }

    /// A user's file describes a real cluster, which keeps its tombstones for Kafka's own default.
    fn tombstone_retention_ms(&self) -> u64 {
        let is_quick = self.is_workload_compacted() && !self.has_file;
        let default =
            if is_quick { QUICK_TOMBSTONE_RETENTION_MS } else { USUAL_TOMBSTONE_RETENTION_MS };
        self.limit(&TOMBSTONE_RETENTION_MS).unwrap_or(default)
    }

    pub(crate) fn cleanup(&self) -> Cleanup {
        let retention = |property| self.limit(property).filter(|_| self.allows_deletion());
        let compacts = names(self.policy(), "compact");
        Cleanup {
            retention_ms: retention(&RETENTION_MS),
            retained_offsets: retention(&RETENTION_BYTES).map(|bytes| bytes / MOST_BYTES_AN_OFFSET),
            tombstone_retention_ms: compacts.then(|| self.tombstone_retention_ms()),
            has_append_times: self.given(&TIMESTAMP_TYPE).is_some_and(|it| it.0 == "LogAppendTime"),
        }
    }

    pub(super) fn check_cleanup(&self) -> Result<()> {
        if let Some(policy) = self.property(Scope::Topic, POLICY.name)
            && self.is_workload_compacted()
            && !names(policy, "compact")
        {
            refuse!("the workload compacted needs `compact` in topic.cleanup.policy");
        }
        Ok(())
    }

    /// The properties of the topics' cleanup that floodmark chooses, where the user is silent.
    pub(crate) fn own_cleanup_properties(&self) -> PropertyMap {
        let mut own = vec![(RETENTION_MS, "-1".to_owned())];
        if self.is_workload_compacted() {
            own.extend(QUICK_COMPACTION.map(|(property, value)| (property, value.to_owned())));
            own.push((TOMBSTONE_RETENTION_MS, self.tombstone_retention_ms().to_string()));
        }
        own.retain(|(property, _)| !self.gives(property));
        own.extend(self.is_workload_compacted().then(|| (POLICY, self.policy().to_owned())));
        own.into_iter().map(|(property, value)| (property.name.to_owned(), value)).collect()
    }

    /// The brokers' properties that let a run see its topics' cleanup at work.
    pub(crate) fn cleanup_pace(&self) -> impl Iterator<Item = (&'static str, String)> {
        let is_needed = self.cleanup().may_act_within_a_run();
        PROMPT_CLEANUP.into_iter().filter(move |_| is_needed).map(|(name, to)| (name, to.into()))
    }
}
