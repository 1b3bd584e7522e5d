//! Finds out which hosts, faults and targets work on this machine.

use std::fs;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::{DiskKind, netns};
use tokio::process::Command;
use tokio::time::timeout;

use super::{Findings, Grade};
use crate::cluster::HostsKind;
use crate::fault::{self, FaultKind};
use crate::run::folder::cannot;
use crate::system::Choice;

const COMMAND_LIMIT: Duration = Duration::from_secs(60);

pub(crate) async fn examine() -> Findings {
    let mut findings = Findings::default();
    let local = findings.note("hosts local", try_cluster(&["--hosts=local"]).await, Grade::Wrong);
    let netns = findings.note("hosts netns", try_cluster(&["--hosts=netns"]).await, Grade::Missing);
    let docker = findings.note("hosts docker", try_docker().await, Grade::Missing);
    let sim = findings.note("hosts sim", try_simulation().await, Grade::Missing);
    let hosts = [
        (local, HostsKind::Local),
        (netns, HostsKind::Netns),
        (docker, HostsKind::Docker),
        (sim, HostsKind::Sim),
    ];
    let working = Vec::from_iter(hosts.into_iter().filter_map(|(works, it)| works.then_some(it)));
    let is_possible = |fault: &&FaultKind| working.iter().any(|&it| fault.suits(it));
    let (have, lack): (Vec<&FaultKind>, _) = fault::ALL.iter().partition(is_possible);
    for (grade, faults, remark) in
        [(Grade::Works, have, ""), (Grade::Missing, lack, "; these need netns hosts")]
    {
        let names: Vec<String> = faults.iter().map(ToString::to_string).collect();
        if !names.is_empty() {
            findings.add(grade, "faults", names.join(", ") + remark);
        }
    }
    // The simulation has disks and clocks of its own, so these two rows are about processes.
    let subject = "power-off and disk faults";
    if netns {
        let tried = try_cluster(&["--hosts=netns", "--volatile-disks"]).await;
        findings.note(subject, tried.map(|text| text + " on FUSE disks"), Grade::Missing);
    } else {
        findings.add(Grade::Missing, subject, "on processes they need netns hosts and /dev/fuse");
    }

    let library = netns::Clock::library().map(|path| format!("with {}", path.display()));
    findings.note("clock", library.map_err(anyhow::Error::msg), Grade::Missing);

    for choice in Choice::NAMED {
        let found = find_target(&choice, &working);
        findings.note(format!("target {choice}"), found, Grade::Missing);
    }
    findings
}

/// Says which version of a target there is, if it can run on any of the hosts that are `working`.
fn find_target(choice: &Choice, working: &[HostsKind]) -> Result<String> {
    let mut builder = choice.builder()?;
    let is_only_simulated = working.contains(&HostsKind::Sim)
        && !working.contains(&HostsKind::Netns)
        && builder.take_simulation();
    let target = builder.build(3)?;
    let version = &target.describe().version;
    if is_only_simulated {
        return Ok(format!("version {version}, with --hosts sim alone"));
    }
    let hosts = HostsKind::default_for(target.describe());
    ensure!(working.contains(&hosts), "it needs {hosts} hosts");
    Ok(format!("version {version}"))
}

/// Why nodes cannot have FUSE disks here, if they cannot.
pub(crate) async fn lacks_fuse_disks() -> Option<String> {
    let missing = netns::missing_device(DiskKind::Faulty);
    if missing.is_some() || netns::is_inside() {
        return missing;
    }
    let tried = try_cluster(&["--hosts=netns", "--volatile-disks"]).await;
    tried.err().map(|error| format!("{error:#}"))
}

/// Starts a cluster with these flags. That happens in a child process, since a process that enters
/// namespaces cannot come back.
async fn try_cluster(flags: &[&str]) -> Result<String> {
    try_doctor(&[&["--target=builtin"], flags].concat()).await?;
    Ok("a cluster of the built-in log ran".into())
}

/// Runs `floodmark doctor` with these flags, and fails with its reason if it finds anything wrong.
async fn try_doctor(flags: &[&str]) -> Result<()> {
    let name =
        format!("floodmark-doctor-{:016x}", rand::TryRng::try_next_u64(&mut rand::rngs::SysRng)?);
    let folder = std::env::temp_dir().join(name);
    fs::create_dir(&folder).with_context(cannot("create", &folder))?;
    let mut command = Command::new(std::env::current_exe()?);
    let ran = run(command.args(["doctor", "--out"]).arg(&folder).args(flags)).await;
    fs::remove_dir_all(&folder).ok();
    let Output { status, stdout, stderr } = ran?;
    if !status.success() {
        let said = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let lines = said.iter().flat_map(|text| text.lines());
        let reason = |line: &str| {
            line.strip_prefix("error:").or(line.strip_prefix("wrong")).map(|why| why.trim().into())
        };
        bail!(lines.into_iter().find_map(reason).unwrap_or(format!("a trial ended with {status}")));
    }
    Ok(())
}

async fn try_simulation() -> Result<String> {
    try_doctor(&["--target=kafka", "--hosts=sim"]).await?;
    Ok("a simulated Kafka cluster ran".into())
}

async fn try_docker() -> Result<String> {
    for (need, args) in floodmark_nemesis::DOCKER_NEEDS {
        let ran = run(Command::new("docker").args(args)).await;
        ensure!(ran.is_ok_and(|output| output.status.success()), "cannot {need}");
    }
    Ok("the client, compose and an engine answer".into())
}

async fn run(command: &mut Command) -> Result<Output> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    Ok(timeout(COMMAND_LIMIT, output).await.context("a trial did not end in time")??)
}
