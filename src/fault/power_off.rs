//! The fault `power-off WHOM [torn]`, which kills a node and takes away what it had not synced.
//! `power-off-names WHOM` and `power-off-reordered WHOM` are stricter.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::{DiskKind, PowerLoss};
use floodmark_system::Ability;
use rand::RngExt;

use super::kill::{KILL, Kill};
use super::{
    Aim, Definition, Facility, Fault, Inject, Injection, Preparation, Rounds, StepOutcome, Whom,
    preparation,
};

/// The most unsynced bytes of a file that survive a torn power loss.
const TORN_BYTES: f64 = 4096.0;

/// On netns hosts, the disks must know what has been synced.
static VOLATILE_DISKS: Preparation = Preparation { disks: DiskKind::Volatile, ..preparation::NONE };

pub(crate) static POWER_OFF: Definition = Definition {
    name: "power-off",
    about: "A kill that also loses what was not synced; not drawn by default",
    summary: |nodes| format!("{nodes} lost power"),
    effect: Effect::PoweredOff,
    needs: &[Facility::Processes, Facility::Disks],
    refusal: |parts, hosts| {
        let knows = hosts.have(Facility::SeenSyncs) || parts.can(Ability::SyncReports);
        (!knows).then_some("does not say what it has synced, so power-off needs --hosts netns")
    },
    is_default: false,
    weight: 1,
    preparation: &VOLATILE_DISKS,
    rounds: Rounds::InBursts,
    parse: |words| {
        let words = words.to_ascii_lowercase();
        let (aim, how) = words
            .strip_suffix(" torn")
            .map_or((words.as_str(), PowerOff::Plain), |aim| (aim, PowerOff::Torn));
        Ok(POWER_OFF.on(Aim::of_nodes(aim)?, how))
    },
    draw: |draw| {
        let how = if draw.random.random() { PowerOff::Torn } else { PowerOff::Plain };
        (POWER_OFF.on(draw.victims(), how), draw.aftermath)
    },
};

pub(super) static NAMES: Definition = Definition {
    name: "power-off-names",
    about: "A power loss that also takes names whose directory was not synced; not drawn by default",
    needs: &[Facility::Processes, Facility::SeenSyncs],
    parse: |words| Ok(NAMES.on(Aim::of_nodes(words)?, PowerOff::Names)),
    draw: |draw| (NAMES.on(draw.victims(), PowerOff::Names), draw.aftermath),
    ..POWER_OFF
};

pub(super) static REORDERED: Definition = Definition {
    name: "power-off-reordered",
    about: "A power loss that spares unsynced blocks in any order; not drawn by default",
    parse: |words| Ok(REORDERED.on(Aim::of_nodes(words)?, PowerOff::Reordered)),
    draw: |draw| (REORDERED.on(draw.victims(), PowerOff::Reordered), draw.aftermath),
    ..NAMES
};

/// The kinds of power loss, by what they leave of the data that was not synced.
#[derive(PartialEq)]
enum PowerOff {
    Plain,
    /// Some of the unsynced bytes survive, so the last record may be cut in two.
    Torn,
    Names,
    Reordered,
}

#[async_trait(?Send)]
impl Inject for PowerOff {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let power_off = async |node: &_| {
            let how = match self {
                PowerOff::Plain => PowerLoss::Tail(0),
                // The draw is log-uniform, so that the tear can fall inside one short record as
                // well as among many.
                PowerOff::Torn => PowerLoss::Tail(TORN_BYTES.powf(injection.chance()) as u64),
                PowerOff::Names => PowerLoss::Names,
                PowerOff::Reordered => PowerLoss::Reordered(injection.chance().to_bits()),
            };
            cluster.processes()?.kill(node).await?;
            // Hosts that cannot see syncs go by the lengths that the node last reported.
            let synced = cluster.view().node(node).map(|node| Vec::from_iter(node.synced.clone()));
            let lost = cluster.disks()?.power_off(node, &synced.unwrap_or_default(), how).await?;
            cluster.note_power_loss(node);
            if *self == PowerOff::Reordered
                && lost > 0
                && cluster.describe().storage.refuses_torn_logs
            {
                cluster.suspect_disk(node);
            }
            Ok(format!("gone, {lost} unsynced bytes lost"))
        };
        injection.on_nodes(|_| true, power_off).await
    }

    fn argument(&self) -> String {
        if *self == PowerOff::Torn { " torn" } else { "" }.into()
    }

    fn plainer(&self, whom: &Whom) -> Option<Fault> {
        Some(match self {
            PowerOff::Plain => KILL.on(whom.clone(), Kill),
            PowerOff::Torn | PowerOff::Names | PowerOff::Reordered => {
                POWER_OFF.on(whom.clone(), PowerOff::Plain)
            }
        })
    }
}
