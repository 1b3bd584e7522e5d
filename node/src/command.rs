//! Defines the command line of `floodmark node`, and starts a replica or the controller from it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use reqwest::Url;

use crate::config::Config;
use crate::error::Fatal;
use crate::ids::NodeId;
use crate::process::{self, Addresses};
use crate::settings::{MAX_NODES, Settings};

const CONTROLLER: &str = "controller";
const HEALTH_LIMIT: Duration = Duration::from_secs(5);

/// The subcommands of `floodmark node`, which runs one process of the built-in log.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run one replica
    #[command(after_help = "Examples:
  floodmark node replica --name n1 --nodes n1 --data n1 --peer controller=127.0.0.1:9100")]
    Replica(ReplicaFlags),
    /// Run the controller, which elects leaders
    #[command(after_help = "Examples:
  floodmark node controller --nodes n1 --data controller --listen 127.0.0.1:9100")]
    Controller(NodeFlags),
    /// Exit 0 if the node at this address serves its metadata, and 1 if not
    #[command(after_help = "Examples:
  floodmark node health 127.0.0.1:9100")]
    Health {
        #[arg(value_name = "ADDR")]
        address: SocketAddr,
    },
}

/// The command-line flags that a replica and the controller both take.
#[derive(Debug, clap::Args)]
pub struct NodeFlags {
    /// This node's own folder, created if need be
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Where to serve HTTP; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The replicas' names, in the same order for every node
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "n1,n2,n3")]
    nodes: Vec<String>,
    /// Change a setting, alike for every node (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Fire no timer unasked, and serve the controls under /lockstep/
    #[arg(long)]
    lockstep: bool,
}

/// The command-line flags of `floodmark node replica`.
#[derive(Debug, clap::Args)]
pub struct ReplicaFlags {
    /// Which of --nodes this is
    #[arg(long)]
    name: String,
    /// Where to find `controller` and each other replica (repeatable)
    #[arg(long, value_name = "NAME=HOST:PORT")]
    peer: Vec<String>,
    #[command(flatten)]
    node: NodeFlags,
}

impl Command {
    /// Runs the subcommand. A node serves until SIGTERM or SIGINT. This starts a runtime of its
    /// own, so it must not be called from async code.
    ///
    /// The exit code is 0 after a clean stop, 1 for corrupt data or a failed health check, 2 for
    /// bad flags and 4 when the machine is at fault.
    pub fn run(self) -> ExitCode {
        match self.serve() {
            Ok(()) => ExitCode::SUCCESS,
            Err(fatal) => {
                eprintln!("error: {fatal}");
                ExitCode::from(fatal.exit_code())
            }
        }
    }

    fn serve(self) -> Result<(), Fatal> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Fatal::machine("start the runtime"))?;
        match self {
            Command::Health { address } => runtime
                .block_on(ask_for_metadata(address))
                .map_err(|error| Fatal::Unhealthy { address, cause: innermost(&error) }),
            Command::Controller(flags) => {
                let config = flags.config().map_err(Fatal::Usage)?;
                runtime.block_on(process::run_controller(config, &flags.data, flags.listen))
            }
            Command::Replica(flags) => {
                let config = flags.node.config().map_err(Fatal::Usage)?;
                let (me, addresses) = flags.place_in(&config).map_err(Fatal::Usage)?;
                let NodeFlags { data, listen, .. } = flags.node;
                runtime.block_on(process::run_replica(config, me, &data, listen, addresses))
            }
        }
    }
}

impl NodeFlags {
    fn config(&self) -> Result<Config, String> {
        if !(1..=MAX_NODES).contains(&self.nodes.len()) {
            return Err(format!(
                "--nodes names {} replicas; give from 1 to {MAX_NODES}",
                self.nodes.len()
            ));
        }
        for (index, name) in self.nodes.iter().enumerate() {
            if name.is_empty()
                || name.contains('=')
                || name == CONTROLLER
                || self.nodes[..index].contains(name)
            {
                return Err(format!(
                    "--nodes cannot have `{name}` there; \
                     give each replica a name of its own, such as n1,n2,n3"
                ));
            }
        }
        let mut settings = Settings::default();
        for change in &self.set {
            let (key, value) = change
                .split_once('=')
                .ok_or_else(|| format!("--set {change} needs the form KEY=VALUE"))?;
            settings.set(key, value).map_err(|error| error.to_string())?;
        }
        Ok(Config { names: self.nodes.as_slice().into(), settings, is_lockstep: self.lockstep })
    }
}

impl ReplicaFlags {
    /// Returns this replica's id, and the addresses of the controller and the other replicas.
    fn place_in(&self, config: &Config) -> Result<(NodeId, Addresses), String> {
        let node = |name: &str| {
            config
                .node(name)
                .ok_or_else(|| format!("`{name}` is not one of --nodes {}", config.names.join(",")))
        };
        let me = node(&self.name)?;
        let mut urls = BTreeMap::new();
        for peer in &self.peer {
            let (name, url) = parse_peer(peer)
                .ok_or_else(|| format!("--peer {peer} needs the form NAME=HOST:PORT"))?;
            if name != CONTROLLER {
                node(name)?;
            }
            if urls.insert(name, url).is_some() {
                return Err(format!("--peer gives `{name}` twice; keep one"));
            }
        }
        let url_of = |name: &str| {
            let missing = format!("there is no address for {name}; add --peer {name}=HOST:PORT");
            urls.get(name).cloned().ok_or(missing)
        };
        let others = config.nodes().without(me).iter();
        let replicas = others.map(|node| Ok((node, url_of(&config.name(node))?)));
        let replicas = replicas.collect::<Result<_, String>>()?;
        Ok((me, Addresses { controller: url_of(CONTROLLER)?, replicas }))
    }
}

async fn ask_for_metadata(address: SocketAddr) -> reqwest::Result<()> {
    let client = reqwest::Client::builder().no_proxy().timeout(HEALTH_LIMIT).build()?;
    client.get(format!("http://{address}/metadata")).send().await?.error_for_status().map(drop)
}

fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}

fn parse_peer(peer: &str) -> Option<(&str, Url)> {
    let (name, address) = peer.split_once('=')?;
    let (host, port) = address.rsplit_once(':')?;
    let is_plain = port.parse::<u16>().is_ok() && !host.contains(['/', '@', '?', '#']);
    Some((name, Url::parse(&format!("http://{address}")).ok().filter(|_| is_plain)?))
}
