//! These tests pin the documented API of `floodmark-checker` 0.1. The file stops compiling if a
//! part of that API is removed or changes its type.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::fs::File;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::str::FromStr;

use floodmark_checker::{
    Anomaly, Beat, Cause, CauseKind, History, Key, Kind, OffsetRange, Options, Outage, Outcome,
    Quantiles, ReadError, Stats, UnknownKind, Value, Verdict, check,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

macro_rules! implement {
    ($($name:ty),+: $($bounds:tt)+) => {{
        fn has<T: Debug + Send + Sync + Unpin + 'static + $($bounds)+>() {}
        $(has::<$name>();)+
    }};
}

macro_rules! fields {
    ($name:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        $(let _: fn($name) -> $type = |whole| whole.$field;)+
    };
}

#[test]
fn types_keep_their_traits() {
    implement!(
        Anomaly, Beat, Cause, CauseKind, Key, Kind, OffsetRange, Outage, Outcome, Quantiles, Stats,
        Value, Verdict:
        Clone + PartialEq + Serialize + DeserializeOwned + UnwindSafe + RefUnwindSafe
    );
    implement!(CauseKind, Kind, OffsetRange, Outage, Quantiles, Verdict: Copy + Eq);
    implement!(CauseKind, Key, Kind, Value: Display + Hash + Ord);
    implement!(Beat, Cause, UnknownKind: Clone + Eq);
    implement!(History, Options, Stats: Default);
    implement!(ReadError, UnknownKind: Error);
    implement!(Options: Clone);
    implement!(Verdict: Display + Hash);
    implement!(Kind: FromStr<Err = UnknownKind>);
    implement!(Key: From<u32> + for<'a> From<&'a str>);
    implement!(Value: From<i64>);
}

#[test]
fn functions_keep_their_signatures() {
    let _: fn(&History, &Options) -> Outcome = check;
    let _: fn(&Path) -> Result<History, ReadError> = History::open;
    let _: fn(File) -> Result<History, ReadError> = History::read;
    // A reader may borrow, and need not be `Send`.
    let _: fn(&mut dyn std::io::Read) -> Result<History, ReadError> = |input| History::read(input);
    let _: fn(Options, Kind) -> Options = Options::allow;
    let _: fn(&ReadError) -> bool = ReadError::is_bad_input;
    let _: fn(&ReadError) -> Option<&Path> = ReadError::path;
    let _: fn(&ReadError) -> Option<u64> = ReadError::line;
    let _: &'static [Kind] = Kind::ALL;
    let _: [fn(Kind) -> &'static str; 2] = [Kind::name, Kind::describe];
    let _: fn(&Cause) -> String = Cause::signature;
    let _: fn(&Value) -> Option<i64> = Value::as_i64;
}

#[test]
fn structs_keep_their_fields() {
    fields!(Outcome {
        format: u32,
        verdict: Verdict,
        reasons: Vec<String>,
        warnings: Vec<String>,
        counts: BTreeMap<Kind, u64>,
        allowed: BTreeMap<Kind, u64>,
        anomalies: Vec<Anomaly>,
        stats: Stats,
    });
    fields!(Anomaly {
        kind: Kind,
        key: Option<Key>,
        offset: Option<u64>,
        value: Option<Value>,
        range: Option<OffsetRange>,
        count: u64,
        values: Vec<Value>,
        nodes: Vec<String>,
        summary: String,
        events: Vec<u64>,
        cause: Option<Cause>,
        consequences: Vec<Anomaly>,
    });
    fields!(OffsetRange { first: u64, last: u64 });
    fields!(Stats {
        events: u64,
        acknowledged: u64,
        failed: u64,
        indeterminate: u64,
        polled: u64,
        keys: u64,
        faults: u64,
        elections: u64,
        double_failovers: u64,
        truncations: u64,
        records_truncated: u64,
        records_fetched_again: u64,
        smallest_isr: Option<u64>,
        duration_ns: u64,
        send_latency: Option<Quantiles>,
        poll_latency: Option<Quantiles>,
        consumer_lag: Option<Quantiles>,
        unread: u64,
        outages: Vec<Outage>,
    });
    fields!(Quantiles { p50_ns: u64, p95_ns: u64, p99_ns: u64, max_ns: u64 });
    fields!(Outage { start_ns: u64, end_ns: u64 });
    fields!(Cause {
        kind: CauseKind,
        rule: Option<String>,
        pattern: Option<String>,
        summary: String,
        story: Vec<Beat>,
    });
    fields!(Beat {
        time_ns: u64,
        event: Option<u64>,
        text: String,
        observed: bool,
    });
    // `OffsetRange` is the one struct that another program can build, so it cannot gain a field.
    let _ = OffsetRange { first: 0, last: 1 };
}

#[track_caller]
fn assert_spelled<T>(variant: T, name: &str)
where
    T: Debug + Display + PartialEq + Serialize + DeserializeOwned,
{
    assert_eq!((variant.to_string().as_str(), json!(variant)), (name, json!(name)));
    assert_eq!(serde_json::from_value::<T>(json!(name)).unwrap(), variant);
}

#[test]
fn enums_keep_their_variants_and_spellings() {
    for verdict in [Verdict::Valid, Verdict::Invalid, Verdict::Unknown] {
        // A program may match with no wildcard, so there can be no fourth.
        let name = match verdict {
            Verdict::Valid => "valid",
            Verdict::Invalid => "invalid",
            Verdict::Unknown => "unknown",
        };
        assert_spelled(verdict, name);
    }
    for (kind, name) in [
        (Kind::LostWrite, "lost-write"),
        (Kind::LostRead, "lost-read"),
        (Kind::InconsistentOffsets, "inconsistent-offsets"),
        (Kind::ReplicaDivergence, "replica-divergence"),
        (Kind::Unseen, "unseen"),
        (Kind::TornTransaction, "torn-transaction"),
        (Kind::Duplicate, "duplicate"),
        (Kind::G1a, "G1a"),
        (Kind::Phantom, "phantom"),
        (Kind::FutureRead, "future-read"),
        (Kind::PrecommittedRead, "precommitted-read"),
        (Kind::UnassignedRead, "unassigned-read"),
        (Kind::IntPollSkip, "int-poll-skip"),
        (Kind::IntNonmonotonicPoll, "int-nonmonotonic-poll"),
        (Kind::PollSkip, "poll-skip"),
        (Kind::NonmonotonicPoll, "nonmonotonic-poll"),
        (Kind::IntNonmonotonicSend, "int-nonmonotonic-send"),
        (Kind::NonmonotonicSend, "nonmonotonic-send"),
        (Kind::StaleAppend, "stale-append"),
        (Kind::G1c, "G1c"),
        (Kind::HangingTransaction, "hanging-transaction"),
        (Kind::NodeCrash, "node-crash"),
        (Kind::NoRecovery, "no-recovery"),
        (Kind::StuckReplica, "stuck-replica"),
        (Kind::StuckClient, "stuck-client"),
        (Kind::IntSendSkip, "int-send-skip"),
        (Kind::G0, "G0"),
    ] {
        assert_spelled(kind, name);
        assert_eq!((kind.name(), name.parse()), (name, Ok(kind)));
        assert!(Kind::ALL.contains(&kind));
    }
    for (kind, name) in [
        (CauseKind::Truncation, "truncation"),
        (CauseKind::UncleanElection, "unclean-election"),
        (CauseKind::PowerLoss, "power-loss"),
        (CauseKind::WipedDisk, "wiped-disk"),
        (CauseKind::ShortRecovery, "short-recovery"),
        (CauseKind::Unreplicated, "unreplicated"),
        (CauseKind::DeposedLeader, "deposed-leader"),
        (CauseKind::MissedTruncation, "missed-truncation"),
        (CauseKind::PrematureIsrJoin, "premature-isr-join"),
        (CauseKind::Unknown, "unknown"),
    ] {
        assert_spelled(kind, name);
    }
}

#[test]
fn a_stored_result_is_read_as_an_outcome() {
    let stored = include_str!("fixtures/format-1/whole/random-power-loss/result.json");
    let outcome: Outcome = serde_json::from_str(stored).unwrap();
    assert_eq!(outcome.anomalies[0].key, Some(Key::from(0)));
    assert_eq!(outcome.anomalies[0].cause.as_ref().unwrap().signature(), "power-loss");
}
