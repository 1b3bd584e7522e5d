//! What an audit says of the built-in log's settings.

use floodmark_node::{Acks, Restart, Settings};
use floodmark_system::remedy::{Advice, Producers, Remedy, Safeguard};

pub(super) fn advice(settings: &Settings, nodes: usize) -> Advice {
    let lacking = [
        (Safeguard::SafeTruncation, !settings.strategy.is_safe()),
        (Safeguard::Fencing, settings.restart == Restart::Keep),
        (Safeguard::FullAcks, settings.acks != Acks::All),
        (Safeguard::CleanElections, settings.unclean_election),
        (Safeguard::Elr, !settings.elr && nodes > 1),
        (Safeguard::MinIsr, settings.min_isr < 2 && nodes > 1),
        (Safeguard::Fsync, !settings.fsync),
    ];
    let remedies = lacking.into_iter().filter(|it| it.1).map(|it| Remedy::new(it.0, nodes));
    let Settings { strategy, min_isr, unclean_election, elr, fsync, .. } = settings;
    let assumed = vec![
        format!(
            "Every node holds every partition, with strategy={strategy}, min-isr={min_isr}, \
             unclean-election={unclean_election}, elr={elr} and fsync={fsync}."
        ),
        format!(
            "A dead node is noticed after {:?}. Pauses grow with that session-timeout.",
            settings.session_timeout
        ),
    ];
    Advice {
        remedies: remedies.collect(),
        place: "the command line",
        assumed,
        producers: Producers::new(settings.acks, settings.acks == Acks::All, settings.idempotence),
        ..Advice::default()
    }
}
