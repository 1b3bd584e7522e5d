//! The changes of settings that a system offers against a loss or an outage, in its own words.

use floodmark_checker::CauseKind;

/// A kind of setting that protects records, or keeps writes going. Of two that would prevent a
/// failure, the one that is listed first is cheaper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Safeguard {
    SafeTruncation,
    /// A replica that restarts must catch up before it counts as in sync.
    Fencing,
    FullAcks,
    CleanElections,
    Elr,
    MinIsr,
    Replicas,
    /// More replicas of the log that holds the offsets of consumer groups.
    OffsetReplicas,
    Fsync,
    /// With three racks, none has half of the controllers.
    ThirdRack,
    /// A quorum of so many controllers.
    Voters(usize),
    /// Enough replicas that a partition keeps its minimum ISR when so many of them fail.
    SpareReplicas(usize),
}

impl Safeguard {
    /// Whether it protects records by refusing writes, and so can make a cluster less available.
    pub fn may_stop_writes(self) -> bool {
        use Safeguard::*;
        matches!(self, Fencing | FullAcks | CleanElections | Elr | MinIsr)
    }

    /// The sets of safeguards that may each remove this cause of loss.
    pub fn against(cause: CauseKind) -> &'static [&'static [Safeguard]] {
        use Safeguard::*;
        // With either set, another replica has the records and leads. The second holds even if that
        // replica had left the ISR.
        const COPY: &[Safeguard] = &[Replicas, Fencing];
        const SURE_COPY: &[Safeguard] = &[Replicas, Fencing, MinIsr, Elr];
        match cause {
            CauseKind::Unreplicated | CauseKind::DeposedLeader => &[&[FullAcks]],
            CauseKind::Truncation | CauseKind::MissedTruncation => &[&[SafeTruncation]],
            CauseKind::UncleanElection => &[&[CleanElections]],
            CauseKind::WipedDisk | CauseKind::DamagedDisk => &[COPY, SURE_COPY],
            CauseKind::PowerLoss => &[COPY, SURE_COPY, &[Fsync]],
            _ => &[&[FullAcks], &[CleanElections], COPY, SURE_COPY, &[Fsync]],
        }
    }
}

/// What an audit needs from a system.
#[derive(Default)]
pub struct Advice {
    /// A remedy for each safeguard that the system lacks and could have.
    pub remedies: Vec<Remedy>,
    /// The file or the place in which the user puts the lines of a remedy.
    pub place: &'static str,
    /// Whether those lines are flags, which go on one line.
    pub are_lines_flags: bool,
    /// The user's files that describe the cluster, each with its form.
    pub files: Vec<String>,
    pub topics: Vec<AuditedTopic>,
    /// How the cluster under test may differ from the user's own, as sentences.
    pub assumed: Vec<String>,
    /// Why the cluster under test has no racks though the user's own cluster does, if that is so.
    pub why_no_racks: Option<&'static str>,
    /// The replication factor of the log of group offsets, if that log may fare worse than the
    /// topic's records.
    pub offset_copies: Option<usize>,
    pub producers: Producers,
}

impl Advice {
    pub fn topic(&self, name: &str) -> Option<&AuditedTopic> {
        self.topics.iter().find(|topic| topic.name == name)
    }
}

/// A topic of the cluster under test.
pub struct AuditedTopic {
    pub name: &'static str,
    /// The user's topics that it stands for. It is empty if the user has listed none.
    pub members: Vec<String>,
    pub min_isr: usize,
    /// Its settings for durability, in the system's own words.
    pub settings: String,
}

/// What a system's producers wait for.
#[derive(Default)]
pub struct Producers {
    /// Their `acks`, as `--set` takes it.
    pub acks: String,
    /// The settings that have them wait for the leader alone, if they now wait for every replica.
    pub with_leader_acks: Option<Vec<(String, String)>>,
}

impl Producers {
    pub fn new(acks: impl ToString, waits_for_all: bool, is_idempotent: bool) -> Self {
        let mut settings = vec![("acks".into(), "1".into())];
        settings.extend(is_idempotent.then(|| ("idempotence".into(), "false".into())));
        Producers { acks: acks.to_string(), with_leader_acks: waits_for_all.then_some(settings) }
    }
}

/// A change of settings that gives a system a safeguard, in the forms that an audit shows it in.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub safeguard: Safeguard,
    /// Each setting with its value, as `--set` takes them.
    pub settings: Vec<(String, String)>,
    /// How many replica nodes the cluster needs for it.
    pub least_nodes: usize,
    /// The change, as the system's own manual names it.
    pub words: String,
    /// The lines that the user can paste, with comments.
    pub lines: String,
    pub cost: &'static str,
}

impl Remedy {
    /// The remedy under floodmark's own name for the setting, in a cluster whose partitions will
    /// have so many `copies`.
    pub fn new(safeguard: Safeguard, copies: usize) -> Remedy {
        let size = match safeguard {
            Safeguard::ThirdRack => 3,
            Safeguard::Voters(voters) => voters,
            _ => copies,
        };
        let size_text = size.to_string();
        let (key, value, cost) = match safeguard {
            Safeguard::SafeTruncation => {
                ("strategy", "kip595", "Each replica keeps a record of its leader epochs.")
            }
            Safeguard::Fencing => {
                ("restart", "fence", "A replica that restarts cannot lead until it has caught up.")
            }
            Safeguard::FullAcks => ("acks", "all", "Each send waits for every in-sync replica."),
            Safeguard::CleanElections => (
                "unclean-election",
                "false",
                "A partition that has lost its in-sync replicas is offline until one is back.",
            ),
            Safeguard::Elr => (
                "elr",
                "true",
                "After a crash, a partition may stay offline until a replica with every record is back.",
            ),
            Safeguard::MinIsr if copies > 2 => {
                ("min-isr", "2", "A partition refuses writes while only one replica is in sync.")
            }
            Safeguard::MinIsr => (
                "min-isr",
                "2",
                "With 2 replicas, a partition refuses writes while either is down, even in a rolling restart. A third replica avoids that.",
            ),
            Safeguard::Replicas | Safeguard::SpareReplicas(_) => (
                "replication-factor",
                size_text.as_str(),
                "Each added replica takes as much disk as the first, and traffic between nodes. Existing topics must be given theirs one by one.",
            ),
            Safeguard::OffsetReplicas => (
                "broker.offsets.topic.replication.factor",
                size_text.as_str(),
                "Each commit of offsets waits for the added replicas.",
            ),
            Safeguard::ThirdRack => {
                ("racks", size_text.as_str(), "It takes a third rack or zone, and traffic to it.")
            }
            Safeguard::Voters(_) => (
                "controllers",
                size_text.as_str(),
                "Each added controller is one more node to run.",
            ),
            Safeguard::Fsync => (
                "fsync",
                "true",
                "Every append waits for the disk, which raises latency and lowers throughput.",
            ),
        };
        let words = format!("{key}={value}");
        let least_nodes = match safeguard {
            Safeguard::Replicas
            | Safeguard::SpareReplicas(_)
            | Safeguard::OffsetReplicas
            | Safeguard::ThirdRack => size,
            _ => 0,
        };
        let settings = vec![(key.into(), value.into())];
        let lines = format!("--set {words}");
        Remedy { safeguard, settings, least_nodes, words, lines, cost }
    }
}
