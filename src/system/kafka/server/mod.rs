//! How each of Kafka's processes is started, why one may exit, and what the cluster promises.

mod config;
mod deployment;
pub(super) mod properties;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use floodmark_history::Blame;
use floodmark_nemesis::{Exit, Host, Hosts, Program};

use self::config::Config;
use self::deployment::Processes;
use self::properties::Properties;
use super::client::ClientSetup;
use super::install::Distribution;
use super::observe::KafkaObserver;
use super::settings::Settings;
use crate::system::{Description, Exposure, Parts, Promise, System};

/// Under KRaft, the only voter. Under ZooKeeper, a broker that holds no replica and starts first,
/// and so is the controller until a fault unseats it.
pub(super) const CONTROLLER: &str = "controller";
pub(super) const ZOOKEEPER: &str = "zookeeper";

const CLUSTER_ID: &str = "Zmxvb2RtYXJrLWthZmthAA";
/// For a quick start in little memory. Runs in other PID namespaces would share performance files.
const JVM_FLAGS: [&str; 12] = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Xshare:auto",
    "-Djava.net.preferIPv4Stack=true",
    "-Dzookeeper.admin.enableServer=false",
    "-Dzookeeper.jmx.log4j.disable=true",
    "-Dzookeeper.preAllocSize=1024",
];
/// The exit code that `ExitOnOutOfMemoryError` gives.
const OUT_OF_MEMORY: i32 = 3;
const MACHINE_FAILURES: [&str; 4] = [
    "No space left on device",
    "Too many open files",
    "OutOfMemoryError",
    "Cannot allocate memory",
];
/// What a broker says when it exits on purpose.
const DELIBERATE: [&str; 7] = [
    // Through 2.0, rather than follow a shorter leader while unclean election is off.
    "because log truncation is not allowed",
    // It is back before ZooKeeper has let its last registration go.
    "A broker is already registered on the path",
    "KeeperErrorCode = NodeExists",
    // It started, and found no ZooKeeper or no controller for too long.
    "Unable to connect to zookeeper server",
    "Timed out waiting for connection",
    "unable to register with the controller quorum",
    "while waiting for the controller",
];

pub(super) struct Kafka {
    pub(super) description: Description,
    pub(super) distribution: Distribution,
    pub(super) java: PathBuf,
    pub(super) heap_mb: u32,
    pub(super) settings: Settings,
    pub(super) properties: Properties,
    pub(super) clients: ClientSetup,
}

/// The replica that has a broker id.
pub(super) fn replica(id: i32) -> Option<Host> {
    (id > 0).then(|| Host::new(&format!("n{id}")))
}

impl Kafka {
    /// The controller is 0, and `n1` is 1.
    fn id(&self, host: &Host) -> usize {
        self.description.replicas.iter().position(|other| other == host).map_or(0, |at| at + 1)
    }

    /// `java` and its flags, after writing the files that they name.
    fn jvm(&self, folder: &Path) -> Result<Vec<OsString>> {
        let mut words: Vec<OsString> = vec![self.java.clone().into()];
        words.extend(JVM_FLAGS.map(Into::into));
        words.push(format!("-Xmx{}m", self.heap_mb).into());
        for (flag, name, text) in [
            ("log4j.configuration", "log4j.properties", include_str!("log4j.properties")),
            ("log4j2.configurationFile", "log4j2.properties", include_str!("log4j2.properties")),
        ] {
            let url = reqwest::Url::from_file_path(write(folder, name, text.as_bytes())?);
            words
                .push(format!("-D{flag}={}", url.ok().context("the path is not absolute")?).into());
        }
        words.extend(["-cp".into(), self.distribution.class_path().into()]);
        Ok(words)
    }

    /// What `start.sh` adds to the command that formats a node's disk.
    fn format_flag(&self, host: &Host) -> String {
        if host.as_str() != CONTROLLER {
            "broker".into()
        } else if self.distribution.release.is_at_least(4, 0) {
            format!("--feature=eligible.leader.replicas.version={}", u8::from(self.settings.elr))
        } else {
            String::new()
        }
    }
}

fn write(folder: &Path, name: &str, content: &[u8]) -> Result<PathBuf> {
    let file = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&file, content))
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}

fn write_config(folder: &Path, name: &str, config: &Config) -> Result<PathBuf> {
    let mut text = Vec::new();
    let mut writer = java_properties::PropertiesWriter::new(&mut text);
    config.iter().try_for_each(|(name, value)| writer.write(name, value))?;
    writer.finish()?;
    drop(writer);
    write(folder, name, &text)
}

impl System for Kafka {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn promise(&self, exposure: &Exposure) -> Promise {
        let Description { settings, replicas, .. } = &self.description;
        self.settings.promise(&settings["strategy"], replicas.len(), exposure)
    }

    fn parts(self: Arc<Self>) -> Parts {
        let observer =
            Arc::new(KafkaObserver::new(&self.description, self.distribution.release.clone()));
        let processes = Arc::new(Processes::of(self.clone()));
        Parts {
            observers: vec![processes.clone(), observer.clone()],
            topic: Some(self.clone()),
            replica_logs: (!properties::compress(&self.properties)).then_some(observer as _),
            ..Parts::new(processes, self.clients.clone())
        }
    }
}

impl Kafka {
    fn program(&self, hosts: &dyn Hosts, host: &Host, folder: &Path) -> Result<Program> {
        let folder = &std::path::absolute(folder)?;
        let data = folder.join("data");
        let mut words = self.jvm(folder)?;
        if host.as_str() == ZOOKEEPER {
            let file = write_config(folder, "zoo.cfg", &self.zookeeper_config(hosts, &data))?;
            words.extend(["org.apache.zookeeper.server.ZooKeeperServerMain".into(), file.into()]);
        } else {
            let config = self.server_config(host, hosts, &data);
            let file = write_config(folder, "server.properties", &config)?;
            if self.distribution.release.uses_kraft() {
                let identity =
                    format!("version=1\ncluster.id={CLUSTER_ID}\nnode.id={}\n", self.id(host));
                write(folder, "meta.properties", identity.as_bytes())?;
                let script = write(folder, "start.sh", include_bytes!("start.sh"))?;
                let shell =
                    ["/bin/sh".into(), script.into(), folder.into(), self.format_flag(host).into()];
                words.splice(..0, shell);
            } else {
                words.extend(["kafka.Kafka".into(), file.into()]);
            }
        }
        let executable = words.remove(0).into();
        // Java reads file names by the locale, and a plain one has no accents.
        let env = vec![("LC_ALL".into(), "C.UTF-8".into())];
        Ok(Program { executable, args: words, env, data, log: folder.join("output.log") })
    }
}

fn blame(exit: &Exit) -> Blame {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| exit.stderr_tail.contains(phrase));
    if exit.code == Some(OUT_OF_MEMORY) || says(&MACHINE_FAILURES) {
        Blame::Machine
    } else if exit.code.is_some() && says(&DELIBERATE) {
        Blame::Deliberate
    } else {
        Blame::Node
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exit_that_the_broker_explains_is_no_crash() {
        let blamed = |code, signal, said: &str| {
            blame(&Exit { asked: false, code, signal, stderr_tail: said.into() })
        };
        let refusal = "FATAL Exiting because log truncation is not allowed for partition log-0";
        assert_eq!(blamed(Some(1), None, refusal), Blame::Deliberate);
        assert_eq!(blamed(None, Some(11), refusal), Blame::Node);
        assert_eq!(blamed(Some(1), None, "ERROR Encountered fatal fault"), Blame::Node);
        assert_eq!(blamed(Some(1), None, "IOException: No space left on device"), Blame::Machine);
    }
}
