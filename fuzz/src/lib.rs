//! The checks that every fuzz target for a history's readers makes.

use floodmark_checker::{History, Options, ReadError, Verdict, check};

/// Damage must be blamed on the input, and whatever can be read must get a coherent verdict.
pub fn judge(read: Result<History, ReadError>) {
    let history = match read {
        Ok(history) => history,
        Err(error) => return assert!(error.is_bad_input(), "{error}"),
    };
    let outcome = check(&history, &Options::default());
    assert_eq!(outcome.verdict == Verdict::Invalid, !outcome.counts.is_empty());
    assert!(outcome.verdict != Verdict::Unknown || !outcome.reasons.is_empty());
    for anomaly in &outcome.anomalies {
        assert!(anomaly.events.iter().all(|&event| event < outcome.stats.events));
    }
}
