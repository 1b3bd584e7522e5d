//! What each lockstep step does to the cluster.

use floodmark_nemesis::PowerLoss;
use std::collections::BTreeMap;

use anyhow::anyhow;
use floodmark_history::{Effect, Fault, Observation, Undo, UndoKind};
use floodmark_nemesis::Host;

use super::controls::{ControllerDecision, Controls, ReplicaControl, Status};
use super::sends::Sends;
use super::step::{Action, Step};
use super::{PARTITION, readings};
use crate::cluster::{Cluster, Halt, Started};
use crate::fault::{FaultKind, KILL, POWER_OFF, TRANSFER};

/// The most rounds of fetches in a `settle`. That is far more than it needs, since one fetch
/// carries all that a follower lacks.
const SETTLE_ROUNDS: usize = 100;

/// Carries out the steps of a lockstep scenario on a cluster.
pub(super) struct LockstepInterpreter<'a> {
    cluster: &'a Cluster,
    controls: Controls<'a>,
    sends: Sends,
    consumer: u64,
}

fn refuse<T>(why: impl Into<String>) -> Result<T, Halt> {
    Err(Halt::Refused(why.into()))
}

impl<'a> LockstepInterpreter<'a> {
    /// Brings a launched cluster to where scenarios start: the first leader in office, and the
    /// others reconciled.
    pub(super) async fn open(cluster: &'a Cluster) -> Result<Self, Halt> {
        let controls = Controls::new(cluster)?;
        for replica in controls.replicas() {
            controls.cue(replica, ReplicaControl::Register).await?;
        }
        // The replicas go in node order, so that the leader is in office before anyone asks it
        // anything.
        for replica in controls.replicas() {
            controls.cue(replica, ReplicaControl::Hear).await?;
            controls.cue(replica, ReplicaControl::Reconcile).await?;
        }
        let consumer = cluster.recorder.new_process();
        let mut interpreter =
            LockstepInterpreter { cluster, controls, sends: Sends::default(), consumer };
        interpreter.come_to_rest().await?;
        Ok(interpreter)
    }

    pub(super) fn dead(&self) -> Vec<Host> {
        let replicas = self.controls.replicas().iter();
        replicas.filter(|replica| !self.controls.is_running(replica)).cloned().collect()
    }

    /// Carries out one step. A step that the cluster will not take ends in [`Halt::Refused`], with
    /// the bare reason.
    pub(super) async fn perform(&mut self, step: &Step) -> Result<(), Halt> {
        match &step.action {
            Action::Produce(count) => self.produce(*count).await,
            Action::ProduceTo(node) => {
                self.require_running(node)?;
                self.sends.produce(&self.controls, Some(node.clone())).await
            }
            Action::Admit(node) => self.admit(&self.leader().await?, node).await,
            Action::FetchOne(node) => self.controls.cue(node, ReplicaControl::FetchOne).await,
            Action::Fetch(node) => self.controls.cue(node, ReplicaControl::Fetch).await,
            Action::FetchDropReply(node) => {
                let id = self.own_fault(
                    "drop-reply",
                    Effect::Instant,
                    format!("a reply to {node} dropped"),
                    step,
                    node,
                )?;
                self.controls.cue(node, ReplicaControl::FetchAndDropReply).await?;
                self.cluster.prove(id, format!("the leader answered, and {node} never heard"));
                Ok(())
            }
            Action::Reconcile(node) => self.reconcile(node, &self.leader().await?).await,
            Action::Settle(node) => self.settle(node.as_ref()).await,
            Action::Evict(node) => self.evict(step, node).await,
            Action::Kill(node) | Action::KillUnnoticed(node) => {
                let id = self.fault(&KILL, step, node)?;
                self.kill(node).await?;
                self.cluster.prove(id, format!("{node} is gone"));
                if matches!(step.action, Action::KillUnnoticed(_)) {
                    return Ok(());
                }
                self.decide(ControllerDecision::Expire(node.as_str())).await
            }
            Action::PowerOff { node, keep } => self.power_off(step, node, *keep).await,
            Action::Start(node) => self.start(node).await,
            Action::Elect(node) => self.elect(step, node).await,
            Action::ElectUnclean(node) => {
                self.require_running(node)?;
                self.decide(ControllerDecision::ElectUnclean(node.as_str())).await
            }
            Action::ElectAny => self.elect_any().await,
        }
    }

    /// Returns once every event and every answer that the nodes have released is in the history.
    pub(super) async fn come_to_rest(&mut self) -> Result<(), Halt> {
        self.controls.catch_up_with_controller().await?;
        for replica in self.controls.running() {
            self.sends.collect(&self.controls, &replica).await?;
        }
        Ok(())
    }

    pub(super) async fn take_readings(&self) -> Result<(), Halt> {
        let leader = self.controls.running_leader().await?;
        if let Some(leader) = &leader {
            readings::consume(&self.controls, self.consumer, leader).await?;
        }
        readings::record_logs(&self.controls, leader.as_ref(), false).await
    }

    /// Makes the final read, which must reach the probe at the end of the leader's log, and records
    /// the final logs.
    pub(super) async fn close(self) -> Result<(), Halt> {
        let leader = self.leader().await?;
        self.sends.abandon(&self.cluster.recorder);
        let reached = readings::consume(&self.controls, self.consumer, &leader).await?;
        let complete = reached == self.controls.status(&leader).await?.leo;
        self.cluster
            .recorder
            .observe(None, Observation::FinalRead { key: PARTITION.into(), complete });
        readings::record_logs(&self.controls, Some(&leader), true).await?;
        if complete {
            Ok(())
        } else {
            Err(Halt::Unrecovered(format!("{leader} never committed the closing send")))
        }
    }

    fn require_running(&self, node: &Host) -> Result<(), Halt> {
        if self.controls.is_running(node) {
            Ok(())
        } else {
            refuse(format!("{node} is not running"))
        }
    }

    async fn leader(&self) -> Result<Host, Halt> {
        self.controls
            .running_leader()
            .await?
            .map_or_else(|| refuse("there is no running leader"), Ok)
    }

    /// Records a fault on a running node, and returns the id for its proof.
    fn fault(&self, kind: FaultKind, step: &Step, node: &Host) -> Result<u64, Halt> {
        self.require_running(node)?;
        Ok(self.cluster.record_fault(kind.event(step.to_string(), std::slice::from_ref(node))))
    }

    /// Records a fault of a kind that only lockstep has, and returns the id for its proof.
    fn own_fault(
        &self,
        kind: &str,
        effect: Effect,
        summary: String,
        step: &Step,
        node: &Host,
    ) -> Result<u64, Halt> {
        self.require_running(node)?;
        let kind = kind.into();
        let step = step.to_string();
        let nodes = vec![node.to_string()];
        Ok(self.cluster.record_fault(Fault {
            kind,
            step,
            nodes,
            effect,
            summary,
            ..Fault::default()
        }))
    }

    async fn decide(&self, order: ControllerDecision<'_>) -> Result<(), Halt> {
        self.controls.order(order).await?;
        self.tell_leader().await
    }

    /// Has the leader hear of a decision at once, while nobody else does.
    async fn tell_leader(&self) -> Result<(), Halt> {
        match self.controls.running_leader().await? {
            Some(leader) => self.controls.cue(&leader, ReplicaControl::Hear).await,
            None => Ok(()),
        }
    }

    /// Makes every send even after a refusal, because each takes up a value.
    async fn produce(&mut self, count: u32) -> Result<(), Halt> {
        let mut outcome = Ok(());
        for _ in 0..count {
            let leader = self.controls.running_leader().await?;
            match self.sends.produce(&self.controls, leader).await {
                refused @ Err(Halt::Refused(_)) => outcome = refused,
                sent => sent?,
            }
        }
        outcome
    }

    async fn reconcile(&self, node: &Host, leader: &Host) -> Result<(), Halt> {
        if node == leader {
            return refuse(format!("{node} is the leader"));
        }
        self.controls.cue(node, ReplicaControl::Hear).await?;
        self.controls.cue(node, ReplicaControl::Reconcile).await
    }

    async fn admit(&self, leader: &Host, node: &Host) -> Result<(), Halt> {
        let place = self.controls.replicas().iter().take_while(|it| *it != node).count();
        self.controls.cue(leader, ReplicaControl::Admit(place)).await
    }

    async fn settle(&self, only: Option<&Host>) -> Result<(), Halt> {
        let leader = self.leader().await?;
        let is_chosen = |node: &Host| match only {
            Some(only) => node == only,
            None => *node != leader && self.controls.is_running(node),
        };
        let followers: Vec<_> =
            self.controls.replicas().iter().filter(|it| is_chosen(it)).collect();
        let mut before = Vec::new();
        for round in 0..SETTLE_ROUNDS {
            for &follower in &followers {
                if round == 0 {
                    self.reconcile(follower, &leader).await?;
                }
                self.controls.cue(follower, ReplicaControl::Fetch).await?;
                self.admit(&leader, follower).await?;
            }
            if followers.is_empty() {
                // Nobody can enter, but a leader whose HW moves on a timer still needs it fired.
                self.admit(&leader, &leader).await?;
            }
            let after = self.statuses().await?;
            if after == before {
                return Ok(());
            }
            before = after;
        }
        Err(anyhow!("the cluster was still changing after {SETTLE_ROUNDS} rounds of `settle`")
            .into())
    }

    async fn statuses(&self) -> Result<Vec<(Host, Status)>, Halt> {
        let mut statuses = Vec::new();
        for replica in self.controls.running() {
            let status = self.controls.status(&replica).await?;
            statuses.push((replica, status));
        }
        Ok(statuses)
    }

    async fn evict(&self, step: &Step, node: &Host) -> Result<(), Halt> {
        if !self.controls.is_running(node) {
            // The controller notices a kill at last. That is no new fault.
            return self.decide(ControllerDecision::Expire(node.as_str())).await;
        }
        let before = self.controls.assignment().await?;
        let id = self.own_fault("evict", Effect::Evicted, format!("{node} evicted"), step, node)?;
        self.decide(ControllerDecision::Evict(node.as_str())).await?;
        if self.controls.assignment().await? != before {
            self.cluster.prove(id, format!("the controller put {node} out"));
        }
        Ok(())
    }

    async fn kill(&mut self, node: &Host) -> Result<(), Halt> {
        self.cluster.processes()?.kill(node).await?;
        self.sends.orphan(&self.cluster.recorder, node).await
    }

    async fn power_off(&mut self, step: &Step, node: &Host, keep: u64) -> Result<(), Halt> {
        let (file, mut length) = self.controls.prefix(node, keep).await?;
        let id = self.fault(&POWER_OFF, step, node)?;
        self.kill(node).await?;
        // Without fsync the scenario alone says what survives. With it, so does what was really synced.
        if self.cluster.describe().storage.syncs_every_append {
            let synced =
                self.cluster.view().node(node).and_then(|node| node.synced.get(&file).copied());
            length = length.max(synced.unwrap_or_default());
        }
        let lost =
            self.cluster.disks()?.power_off(node, &[(file, length)], PowerLoss::Tail(0)).await?;
        self.cluster.prove(id, format!("{node} is gone, and {lost} bytes of its log with it"));
        self.decide(ControllerDecision::Expire(node.as_str())).await
    }

    async fn start(&self, node: &Host) -> Result<(), Halt> {
        if self.controls.is_running(node) {
            return refuse(format!("{node} is running already"));
        }
        let undo = Undo::new(UndoKind::Start, format!("start {node}"), vec![node.to_string()]);
        self.cluster.record_undo(undo);
        if let Started::Failed(story) = self.cluster.start(node).await? {
            return Err(Halt::Unrecovered(story));
        }
        self.controls.cue(node, ReplicaControl::Register).await?;
        self.tell_leader().await
    }

    async fn elect(&self, step: &Step, node: &Host) -> Result<(), Halt> {
        self.require_running(node)?;
        let transfer = match self.controls.leader().await? {
            Some(_) => Some(self.fault(&TRANSFER, step, node)?),
            None => None,
        };
        self.decide(ControllerDecision::Elect(node.as_str())).await?;
        if let Some(id) = transfer {
            self.cluster.prove(id, format!("{node} was elected"));
        }
        Ok(())
    }

    async fn elect_any(&self) -> Result<(), Halt> {
        match self.elect_among_running().await {
            Err(Halt::Refused(_)) => {
                for node in self.dead() {
                    self.start(&node).await?;
                }
                self.elect_among_running().await
            }
            elected => elected,
        }
    }

    async fn elect_among_running(&self) -> Result<(), Halt> {
        let statuses = self.statuses().await?.into_iter();
        let ends: BTreeMap<_, _> =
            statuses.map(|(replica, status)| (replica.to_string(), status.leo)).collect();
        self.decide(ControllerDecision::ElectAmong(ends)).await
    }
}
