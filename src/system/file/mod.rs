//! A target that a TOML file describes: any processes that serve a part of the built-in log's HTTP API.
//!
//! [`setup`] reads the file's [`layout`]. A [`recipe`] fills in each [`template`] for one node, whose
//! processes a [`supervisor`] runs, and [`patterns`] read what they print.

mod layout;
mod patterns;
mod recipe;
mod setup;
mod supervisor;
mod template;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use floodmark_checker::internal::Blame;
use floodmark_nemesis::{Exit, FaultKind, Host, Hosts, Program};

pub(super) use setup::blueprint;
pub(crate) use supervisor::Supervise;

use self::layout::{Group, Layout, Route};
use self::patterns::{EventKind, Patterns};
use self::recipe::Recipe;
use self::supervisor::Orders;
use self::template::{Node, Role, Scope};
use super::http::{Dialect, Discovery, HttpConnection, Probe, Watch};
use super::{Connection, Description, Line, Promise, Target};
use crate::source::Source;

struct FileTarget {
    description: Description,
    source: Source,
    /// The file's folder.
    here: PathBuf,
    floodmark: PathBuf,
    layout: Layout,
    patterns: Patterns,
}

impl FileTarget {
    fn group(&self, host: &Host) -> &Group {
        let controller = self.layout.controller.as_ref();
        controller
            .filter(|_| self.description.controllers.contains(host))
            .unwrap_or(&self.layout.replica)
    }

    /// What `host` runs, if it finds each node at `address`.
    fn orders(
        &self,
        host: &Host,
        address: impl Fn(&Host) -> SocketAddr,
        data: PathBuf,
    ) -> Result<Orders> {
        let target = &self.description;
        let mut nodes = Vec::new();
        for (role, hosts) in
            [(Role::Controller, &target.controllers), (Role::Replica, &target.replicas)]
        {
            nodes.extend(hosts.iter().zip(1..).map(|(host, number)| Node {
                name: host.to_string(),
                number,
                role,
                address: address(host),
            }));
        }
        let settings = target.settings.iter();
        let mut values: BTreeMap<String, String> =
            settings.map(|(key, value)| (format!("set.{key}"), value.clone())).collect();
        for (name, path) in [("data", &data), ("here", &self.here), ("floodmark", &self.floodmark)]
        {
            let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
            values.insert(name.into(), text.into());
        }
        let count = target.replicas.len();
        for (name, number) in [
            ("nodes", count),
            ("majority", count / 2 + 1),
            ("partitions", target.partitions as usize),
        ] {
            values.insert(name.into(), number.to_string());
        }
        let me = nodes.iter().find(|node| node.name == host.as_str());
        let scope = Scope { values: &values, nodes: &nodes, me, it: None };
        let recipe = Recipe { source: &self.source, here: &self.here, scope };
        let mut orders = recipe.orders(self.group(host), data)?;
        recipe.locate(&mut orders, &target.name)?;
        Ok(orders)
    }
}

impl Target for FileTarget {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn promise(&self, faults: &[FaultKind]) -> Promise {
        let is_promised =
            |fault: &&FaultKind| self.layout.survives.iter().any(|one| one.0 == **fault);
        let beyond: Vec<String> =
            faults.iter().filter(|fault| !is_promised(fault)).map(FaultKind::to_string).collect();
        let name = &self.description.name;
        let why = if beyond.is_empty() {
            format!("The target file of {name} promises to survive these faults.")
        } else {
            format!("The target file of {name} never promised to survive {}.", beyond.join(", "))
        };
        Promise { holds: beyond.is_empty(), why }
    }

    fn serves_http_api(&self) -> bool {
        true
    }

    fn program(&self, host: &Host, hosts: &dyn Hosts, folder: &Path) -> Result<Program> {
        let folder = std::path::absolute(folder)?;
        let (data, path) = (folder.join("data"), folder.join("processes.json"));
        let address = |to: &Host| {
            if to == host { hosts.listen_address(host) } else { hosts.address(host, to) }
        };
        let orders = serde_json::to_vec_pretty(&self.orders(host, address, data.clone())?)?;
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&path, orders))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Program {
            executable: self.floodmark.clone(),
            args: vec!["supervise".into(), path.into()],
            env: Vec::new(),
            data,
            log: folder.join("output.log"),
        })
    }

    fn read_line(&self, line: &str) -> (Option<u64>, Line) {
        (None, self.patterns.read(line, &self.description))
    }

    fn blame(&self, exit: &Exit) -> Blame {
        let signs = [supervisor::OWN_FAILURE, "No space left on device", "Too many open files"];
        let failed = exit.code.is_some_and(|code| code != 0);
        if failed && signs.iter().any(|sign| exit.stderr_tail.contains(sign)) {
            Blame::Machine
        } else {
            Blame::Node
        }
    }

    fn connect(&self, hosts: Arc<dyn Hosts>) -> Result<Box<dyn Connection>> {
        let probe = |host: Host| {
            let ready = &self.group(&host).ready;
            let port = ready.port.as_ref().map(|port| port.get_ref().get());
            (host, Probe { port, path: ready.path.as_ref().map(|path| path.get_ref().clone()) })
        };
        let has_metadata = self.layout.routes.contains(&Route::Metadata);
        let dialect = Dialect {
            idempotent: false,
            discovery: if has_metadata { Discovery::Metadata } else { Discovery::Trial },
            probes: self.description.hosts().into_iter().map(probe).collect(),
            watch: Watch {
                elections: has_metadata && !self.patterns.has(EventKind::Election),
                isr: self.layout.reports_isr() && !self.patterns.has(EventKind::IsrChange),
            },
        };
        Ok(Box::new(HttpConnection::new(hosts, &self.description, dialect)?))
    }
}
