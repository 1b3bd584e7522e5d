//! The processes of one cluster, and when each has finished starting.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Blame;
use floodmark_nemesis::{Exit, Host, Hosts, Link, Program, State};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Kafka;
use crate::system::kafka::observe::lines;
use crate::system::{Ability, Deployment, Line, Nodes, Observer};

pub(super) struct Processes {
    kafka: Arc<Kafka>,
    /// Each node that has ever finished starting, and whether its present process has.
    ready: watch::Sender<HashMap<Host, bool>>,
}

impl Processes {
    pub(super) fn of(kafka: Arc<Kafka>) -> Self {
        Processes { kafka, ready: watch::Sender::default() }
    }
}

#[async_trait(?Send)]
impl Deployment for Processes {
    fn program(&self, hosts: &dyn Hosts, node: &Host, folder: &Path) -> Result<Program> {
        self.kafka.program(hosts, node, folder)
    }

    /// A broker finishes starting only once it reaches the controller. If a fault forbids that, the
    /// steps that would undo the fault must not wait for it.
    async fn ready(&self, nodes: &Nodes, node: &Host) {
        let (kafka, mut ready) = (&nodes.description, self.ready.subscribe());
        let link = |from: &Host, to: &Host| Link { from: from.clone(), to: to.clone() };
        let links: Vec<_> =
            kafka.controllers.iter().flat_map(|it| [link(node, it), link(it, node)]).collect();
        let (began, dropped) = (Instant::now(), nodes.affected(&links));
        let is_ready = |ready: &HashMap<Host, bool>| ready.get(node) == Some(&true);
        while timeout(kafka.failover * 2, ready.wait_for(is_ready)).await.is_err() {
            let is_hopeless =
                kafka.controllers.iter().any(|it| nodes.hosts.state(it) != State::Running)
                    || nodes.affected(&links) > dropped
                    || began.elapsed() > kafka.startup / 2;
            if is_hopeless && ready.borrow().contains_key(node) {
                return;
            }
        }
    }

    fn blame(&self, exit: &Exit) -> Blame {
        super::blame(exit)
    }
}

impl Observer for Processes {
    fn shows(&self, _ability: Ability) -> bool {
        false
    }

    fn starting(&self, node: &Host, _program: &Program) {
        self.ready.send_modify(|ready| ready.get_mut(node).into_iter().for_each(|it| *it = false));
    }

    fn read(&self, node: &Host, line: &str) -> (Option<u64>, Line) {
        if lines::is_ready(line) {
            self.ready.send_modify(|ready| ready.extend([(node.clone(), true)]));
        }
        (None, Line::Other)
    }
}
