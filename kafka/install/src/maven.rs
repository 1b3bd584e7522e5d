//! Gets a release's jars through the user's own Maven, and so through their mirrors and proxies.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::ChildGuard;
use floodmark_system::bad_input;
use tokio::process::Command;
use tokio::time::timeout;

use super::draft::{Draft, cannot_make};
use super::{Distribution, LIBS, Release};

const LIMIT: Duration = Duration::from_secs(30 * 60);
/// The logging library that is added to each release. From 1.0 on, the broker's own dependencies
/// have none.
const LOGGER: (&str, &str, &str) = ("org.slf4j", "slf4j-reload4j", "1.7.36");

/// Fills the cache for `release`, all at once or not at all. A release that is already there is
/// left alone.
pub async fn download(release: &Release, draft: &Draft) -> Result<Distribution> {
    let home = super::cache(release)?;
    if !home.exists() {
        let folder = draft.subfolder("download")?;
        fill(&folder, release).await?;
        fs::rename(&folder, &home).with_context(cannot_make(&home))?;
    }
    Distribution::at(&home).map_err(|why| bad_input(format!("{why}; remove it and try again")))
}

async fn fill(folder: &Path, release: &Release) -> Result<()> {
    fs::write(folder.join("pom.xml"), project(release))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--quiet", "dependency:copy-dependencies"]);
    maven.arg("-DincludeScope=runtime").arg(format!("-DoutputDirectory={LIBS}"));
    maven.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (maven, _guard) = match ChildGuard::spawn(&mut maven) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(bad_input(
            "Maven (mvn) is not on PATH; install it, or unpack a Kafka distribution and give --set home=DIR"
        )),
        started => started.context("cannot run Maven")?,
    };
    let output = timeout(LIMIT, maven.wait_with_output()).await;
    let output = output.context("Maven did not finish in half an hour")??;
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    let reason = said.lines().find(|line| line.contains("ERROR")).unwrap_or(said.trim());
    ensure!(output.status.success(), "Maven could not get Kafka {release}: {reason}");
    Ok(())
}

fn project(release: &Release) -> String {
    let broker = format!("kafka_{}", release.scala());
    let version = release.to_string();
    let logger = release.is_at_least(1, 0).then_some(LOGGER);
    let coordinates = |(group, artifact, version)| {
        format!(
            "<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
        )
    };
    let dependencies: String = [("org.apache.kafka", broker.as_str(), version.as_str())]
        .into_iter()
        .chain(logger)
        .map(|jar| format!("<dependency>{}</dependency>", coordinates(jar)))
        .collect();
    format!(
        "<project><modelVersion>4.0.0</modelVersion>{}<dependencies>{dependencies}</dependencies></project>\n",
        coordinates(("floodmark", "kafka", "1"))
    )
}
