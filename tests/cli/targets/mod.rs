//! This is the conformance suite that every target must pass, run through the binary. To put a new
//! target through it, add a `row!` below.

mod cases;

/// A target that the conformance suite runs against, with what to expect of it.
struct TargetRow {
    /// The value to pass to `--target`.
    target: &'static str,
    /// The abilities that the target's runs must name as skipped.
    lacks: &'static [&'static str],
    /// Whether a write is on a follower by the time that it is acknowledged.
    synchronous: bool,
}

macro_rules! row {
    ($name:ident, #[$when:meta], $row:expr) => {
        row!($name, #[$when], $row,
            doctor_finds_nothing_wrong
            a_calm_run_is_valid_and_names_what_it_skipped
            a_follower_may_be_killed_paused_or_cut_off
            another_leads_once_the_leader_is_killed
        );
    };
    ($name:ident, #[$when:meta], $row:expr, $($case:ident)*) => {
        mod $name {
            use super::*;
            $(
                #[test]
                #[$when]
                fn $case() {
                    cases::$case(&$row);
                }
            )*
        }
    };
}

row!(builtin, #[cfg(unix)], TargetRow { target: "builtin", lacks: &[], synchronous: true });

row!(redis, #[ignore = "needs redis-server, Python and netns hosts"], TargetRow {
    target: concat!(env!("CARGO_MANIFEST_DIR"), "/examples/redis/target.toml"),
    lacks: &["transfer", "replica-logs", "sync-reports"],
    synchronous: false,
});

#[cfg(feature = "nats")]
row!(nats, #[ignore = "needs nats-server and netns hosts"], TargetRow {
    target: "nats",
    lacks: &["isr", "transfer", "sync-reports"],
    synchronous: true,
});

#[cfg(feature = "kafka")]
row!(kafka, #[ignore = "needs Kafka 4.4, Java 17 and netns hosts"], TargetRow {
    target: "kafka",
    lacks: &["sync-reports"],
    synchronous: true,
});
