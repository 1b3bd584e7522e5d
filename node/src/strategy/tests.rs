//! Tests where each truncation strategy cuts a follower's log that has diverged from its leader's.

use super::*;

/// Reconciles a follower with a leader as far as the handshake goes, and returns its new LEO.
fn reconciled(strategy: &str) -> u64 {
    // The logs agree below offset 2. The leader never saw epoch 2, and the follower never saw epoch
    // 1.
    let mut epochs = EpochCache::of(&[(0, 0), (2, 2)]);
    let mut leo = Offset(6);
    let leader = EpochCache::of(&[(0, 0), (1, 3), (3, 5)]);
    let rules = strategy.parse::<Strategy>().unwrap().rules();
    let mut answer = None;
    loop {
        match (rules.reconcile)(
            &FollowerLog { leo, hw: Offset(1), epochs: &epochs },
            answer.take().as_ref(),
        ) {
            ReconcileStep::Ask => {
                let epoch_end = rules.end_of(&leader, epochs.latest().unwrap(), Offset(7));
                answer = Some(LeaderAnswer { hw: Offset(4), epoch_start: Offset(5), epoch_end });
            }
            ReconcileStep::Fetch => return leo.0,
            ReconcileStep::Cut(to, _) => return to.min(leo).0,
            ReconcileStep::CutAndRepeat(to, _) => {
                leo = leo.min(to);
                epochs.truncate(leo);
            }
        }
    }
}

#[test]
fn each_strategy_cuts_to_its_own_mark() {
    let cuts = ["own-hw", "leader-hw", "epoch-start", "kip101", "kip279", "kip595"].map(reconciled);
    assert_eq!(cuts, [1, 4, 5, 5, 2, 6]);
}

#[test]
fn epoch_strategies_fall_back_on_the_own_hw() {
    let silence = LeaderAnswer { hw: Offset(4), epoch_start: Offset(5), epoch_end: None };
    for name in ["kip101", "kip279", "kip595"] {
        let reconcile = name.parse::<Strategy>().unwrap().rules().reconcile;
        for (epochs, answer) in
            [(EpochCache::default(), None), (EpochCache::of(&[(0, 0)]), Some(&silence))]
        {
            let own = FollowerLog { leo: Offset(3), hw: Offset(1), epochs: &epochs };
            assert_eq!(
                reconcile(&own, answer),
                ReconcileStep::Cut(Offset(1), TruncationRule::FallbackHighWatermark),
                "{name}"
            );
        }
    }
}

#[test]
fn only_kip101_has_no_answer_below_its_cache() {
    let epochs = EpochCache::of(&[(2, 0)]);
    assert_eq!(kip101::RULES.end_of(&epochs, Epoch(1), Offset(3)), None);
    assert_eq!(
        kip279::RULES.end_of(&epochs, Epoch(1), Offset(3)),
        Some(EpochEnd { epoch: Epoch(1), end: Offset(0) })
    );
}
