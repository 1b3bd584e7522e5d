//! The fault `clock WHOM OFFSET`, which shifts a node's wall clock.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::{self as history, Effect};
use floodmark_nemesis::netns::Clock;
use floodmark_words::{parse_time, spell_time};
use rand::RngExt;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::disk::{aim_and_words, hit};
use super::{
    Aftermath, Definition, Facility, Inject, Injection, Preparation, Rounds, StepOutcome,
    preparation,
};
use crate::cluster::{Cluster, HostsKind};

/// The largest shift, which is ten years.
const MOST_SECONDS: u64 = 3650 * 24 * 3600;
/// The longest random jump, in seconds.
const DAY: f64 = 86400.0;
const LOOK_PAUSE: Duration = Duration::from_millis(5);

/// Each node gets a wall clock of its own. A real process reads that through libfaketime.
static OWN_CLOCKS: Preparation = Preparation {
    check_machine: |hosts| match hosts {
        HostsKind::Sim => Ok(()),
        _ => Clock::library().map(drop).map_err(anyhow::Error::msg),
    },
    before_launch: Cluster::give_clocks,
    ..preparation::NONE
};

pub(super) static CLOCK: Definition = Definition {
    name: "clock",
    about: "A node's wall clock jumps until `mend`; not drawn by default",
    summary: |nodes| format!("the clock of {nodes} jumped"),
    effect: Effect::Hindered,
    needs: &[Facility::Processes, Facility::Clocks],
    refusal: |parts, _| {
        let why = "does not ask libc the time, so libfaketime cannot shift its clock";
        (!parts.deployment.asks_libc_the_time()).then_some(why)
    },
    is_default: false,
    weight: 1,
    preparation: &OWN_CLOCKS,
    rounds: Rounds::InBursts,
    parse: |text| {
        let (aim, words) = aim_and_words(text)?;
        let offset = parse(&words.concat().to_ascii_lowercase());
        Ok(CLOCK.on(
            aim,
            offset.ok_or("give a sign and whole seconds, up to 10 years, like `+30s` or `-1h`")?,
        ))
    },
    draw: |draw| {
        let seconds = DAY.powf(draw.random.random()) as i64;
        let jump = Jump(if draw.random.random() { seconds } else { -seconds });
        (CLOCK.on(draw.victims(), jump), Aftermath::Degraded)
    },
};

/// Sets a node's clock so many seconds from the true time.
struct Jump(i64);

fn parse(text: &str) -> Option<Jump> {
    let time = parse_time(text.strip_prefix(['+', '-'])?)?;
    let is_fit = time.subsec_nanos() == 0 && (1..=MOST_SECONDS).contains(&time.as_secs());
    is_fit.then(|| Jump(time.as_secs() as i64 * if text.starts_with('-') { -1 } else { 1 }))
}

#[async_trait(?Send)]
impl Inject for Jump {
    /// The proof comes when the node reads its clock.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let victims = injection.aimed();
        for node in &victims {
            let clock = cluster.clocks.get(node).context("it has no clock of its own")?.clone();
            let event = CLOCK.event(injection.fault.to_string(), std::slice::from_ref(node));
            let id = cluster.record_fault(history::Fault { clock_shift_s: Some(self.0), ..event });
            let on_effect = cluster.prove_on_effect(node, id, None);
            let was_read = clock.shift(self.0)?;
            let evidence = format!("read its clock at{}", self.argument());
            let mut watch = JoinSet::new();
            watch.spawn(async move {
                while !was_read() {
                    sleep(LOOK_PAUSE).await;
                }
                on_effect(&evidence);
            });
            injection.until_mended(node, move || {
                drop(watch);
                Ok(clock.shift(0).map(drop)?)
            });
        }
        Ok(hit(&victims))
    }

    fn argument(&self) -> String {
        let sign = if self.0 < 0 { '-' } else { '+' };
        format!(" {sign}{}", spell_time(Duration::from_secs(self.0.unsigned_abs())))
    }
}
