//! Injects faults and undoes them, and records the proof that each had an effect.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::internal::{Fault, Nemesis, Undo};
use floodmark_nemesis::schedule::{Action, Cast, Route};
use floodmark_nemesis::{Healing, Host, Link, Rule, State};
use futures_util::future::try_join_all;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Effect;
use crate::cluster::{Cluster, Started, names};

const STOP_GRACE: Duration = Duration::from_secs(10);
const TRANSFER_PROOF_LIMIT: Duration = Duration::from_secs(1);
/// The most unsynced bytes of a file that survive a torn power loss.
const TORN_BYTES: u64 = 4096;

pub(super) struct Injector<'a> {
    cluster: &'a Cluster,
    random: ChaCha8Rng,
    /// The links that are not open.
    rules: HashMap<Link, Rule>,
    unproved: Vec<NetworkFault>,
}

/// It has had an effect once its links' counters have risen above `affected`.
struct NetworkFault {
    id: u64,
    links: Vec<Link>,
    affected: u64,
}

impl<'a> Injector<'a> {
    pub(super) fn new(cluster: &'a Cluster, seed: u64) -> Self {
        Injector {
            cluster,
            random: ChaCha8Rng::seed_from_u64(seed),
            rules: HashMap::new(),
            unproved: Vec::new(),
        }
    }

    /// Carries out a fault or an undo, with the roles of partition `key`.
    pub(super) async fn inject(
        &mut self,
        action: &Action,
        cast: &Cast,
        key: u32,
    ) -> Result<Effect> {
        let step = action.to_string();
        let aimed = action.aims().first().map(|aim| aim.resolve(cast)).unwrap_or_default();
        if let Some((route, rule)) = action.obstruction() {
            return Ok(self.obstruct(step, route, cast, rule));
        }
        match action {
            Action::Transfer(_) => Ok(self.transfer(step, &aimed, cast, key).await),
            Action::Heal(healing) => Ok(self.heal(step, *healing)),
            Action::Resume(_) => self.resume(step, &aimed).await,
            Action::Start(_) => self.start(step, &aimed).await,
            _ => self.hit_processes(action, &aimed).await,
        }
    }

    pub(super) async fn undo_all(&mut self) -> Result<()> {
        let everyone = self.cluster.target.describe().hosts();
        self.heal("heal".into(), Healing::Deliver);
        self.resume("resume all".into(), &everyone).await?;
        self.start("start all".into(), &everyone).await.map(drop)
    }

    pub(super) fn prove_network_faults(&mut self) {
        let cluster = self.cluster;
        self.unproved.retain(|fault| {
            let proved = affected(cluster, &fault.links) > fault.affected;
            if proved {
                cluster.prove(fault.id, "traffic was held back, dropped or repeated".into());
            }
            !proved
        });
    }

    fn in_state(&self, hosts: &[Host], wanted: impl Fn(State) -> bool) -> Vec<Host> {
        hosts.iter().filter(|host| wanted(self.cluster.hosts.state(host))).cloned().collect()
    }

    async fn hit_processes(&mut self, action: &Action, aimed: &[Host]) -> Result<Effect> {
        let (kind, victims, evidence): (fn(Fault) -> Nemesis, _, _) = match action {
            Action::Pause(_) => {
                (Nemesis::Pause, self.in_state(aimed, |state| state == State::Running), "stopped")
            }
            Action::Stop(_) => {
                (Nemesis::Stop, self.in_state(aimed, |state| state != State::Down), "gone")
            }
            // A disk can lose its contents whether or not the process runs.
            Action::PowerOff { .. } => (Nemesis::PowerOff, aimed.to_vec(), "gone"),
            Action::Wipe(_) => (Nemesis::Wipe, aimed.to_vec(), "gone, and the data with it"),
            _ => (Nemesis::Kill, self.in_state(aimed, |state| state != State::Down), "gone"),
        };
        if victims.is_empty() {
            return Ok(Effect::Refused("no running node has that name or role".into()));
        }
        let id = self.cluster.record_fault(
            kind,
            Fault { step: action.to_string(), nodes: names(&victims), ..Fault::default() },
        );
        let hosts = &self.cluster.hosts;
        let signals = victims.iter().map(|host| match action {
            Action::Pause(_) => hosts.pause(host),
            Action::Stop(_) => hosts.stop(host, STOP_GRACE),
            _ => hosts.kill(host),
        });
        try_join_all(signals).await?;

        let list = names(&victims).join(", ");
        let mut evidence = format!("{list}: {evidence}");
        match action {
            Action::PowerOff { torn, .. } => {
                evidence += &format!(
                    ", {} unsynced bytes lost",
                    self.lose_unsynced(&victims, *torn).await?
                );
            }
            Action::Wipe(_) => {
                drop(try_join_all(victims.iter().map(|host| hosts.wipe(host))).await?)
            }
            _ => {}
        }
        self.cluster.prove(id, evidence);
        Ok(Effect::Done(list))
    }

    /// Hosts that cannot see syncs go by the lengths that each node last reported as synced.
    async fn lose_unsynced(&mut self, victims: &[Host], torn: bool) -> Result<u64> {
        let mut lost = 0;
        for host in victims {
            let synced =
                self.cluster.view().node(host).map(|node| node.synced.clone()).unwrap_or_default();
            // Log-uniform, so that the tear can fall inside one short record as well as among many.
            let tear = if torn { (TORN_BYTES as f64).powf(self.random.random()) as u64 } else { 0 };
            lost += self.cluster.hosts.power_off(host, &Vec::from_iter(synced), tear).await?;
        }
        Ok(lost)
    }

    fn obstruct(&mut self, step: String, route: &Route, cast: &Cast, rule: Rule) -> Effect {
        let (near, mut links) = route.resolve(cast);
        // A cut stays until it is healed: a delay does not soften it.
        links
            .retain(|link| self.rules.get(link).is_none_or(|&old| old != Rule::Cut && old != rule));
        if links.is_empty() {
            return Effect::Refused("it would change no link".into());
        }
        let (kind, delay_ms): (fn(Fault) -> Nemesis, _) = match rule {
            Rule::Delay(time) => (Nemesis::Delay, Some(time.as_millis() as u64)),
            Rule::Lose(_) => (Nemesis::Loss, None),
            Rule::Reorder(_) => (Nemesis::Reorder, None),
            Rule::Duplicate(_) => (Nemesis::Duplicate, None),
            Rule::Cut | Rule::Open => (Nemesis::Partition, None),
        };
        let pairs = links.iter().map(|link| (link.from.to_string(), link.to.to_string())).collect();
        let id = self
            .cluster
            .record_fault(kind, Fault { step, nodes: names(&near), links: pairs, delay_ms, id: 0 });
        for link in &links {
            self.cluster.hosts.set_rule(link, rule);
            self.rules.insert(link.clone(), rule);
        }
        self.unproved.push(NetworkFault { id, affected: affected(self.cluster, &links), links });
        Effect::Done(names(&near).join(", "))
    }

    async fn transfer(&self, step: String, aimed: &[Host], cast: &Cast, key: u32) -> Effect {
        let Some(heir) = aimed.iter().find(|host| cast.in_sync.contains(host)) else {
            return Effect::Refused("no in-sync follower has that name or role".into());
        };
        let id = self.cluster.record_fault(
            Nemesis::Transfer,
            Fault { step, nodes: vec![heir.to_string()], ..Fault::default() },
        );
        let led = async {
            self.cluster.connection.transfer(key, heir).await?;
            let leads = |view: &crate::cluster::View| {
                (view.partition(key)?.leader.as_ref() == Some(heir)).then_some(())
            };
            anyhow::Context::context(
                self.cluster
                    .wait_for(self.cluster.target.describe().limit(TRANSFER_PROOF_LIMIT, 2), leads)
                    .await,
                "no election followed",
            )
        };
        match led.await {
            Ok(()) => {
                self.cluster.prove(id, format!("{heir} was elected"));
                Effect::Done(heir.to_string())
            }
            Err(error) => Effect::Refused(error.to_string()),
        }
    }

    fn heal(&mut self, step: String, healing: Healing) -> Effect {
        self.prove_network_faults();
        self.unproved.clear();
        if !std::mem::take(&mut self.rules).is_empty() {
            self.cluster.recorder.nemesis(Nemesis::Heal(Undo { step, nodes: Vec::new() }));
            self.cluster.hosts.heal(healing);
        }
        Effect::Done(String::new())
    }

    async fn resume(&self, step: String, aimed: &[Host]) -> Result<Effect> {
        let paused = self.in_state(aimed, |state| state == State::Paused);
        if !paused.is_empty() {
            self.cluster.recorder.nemesis(Nemesis::Resume(Undo { step, nodes: names(&paused) }));
        }
        try_join_all(paused.iter().map(|host| self.cluster.hosts.resume(host))).await?;
        Ok(Effect::Done(names(&paused).join(", ")))
    }

    async fn start(&self, step: String, aimed: &[Host]) -> Result<Effect> {
        let down = self.in_state(aimed, |state| state == State::Down);
        if !down.is_empty() {
            self.cluster.recorder.nemesis(Nemesis::Start(Undo { step, nodes: names(&down) }));
        }
        for started in try_join_all(down.iter().map(|host| self.cluster.start(host))).await? {
            if let Started::Exited(story) = started {
                return Ok(Effect::Refused(story));
            }
        }
        Ok(Effect::Done(names(&down).join(", ")))
    }
}

fn affected(cluster: &Cluster, links: &[Link]) -> u64 {
    links.iter().map(|link| cluster.hosts.affected(link)).sum()
}
