//! Makes a run's network, image and containers from a compose file and its Dockerfile.

use std::ffi::OsStr;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::engine::{Engine, refusal};
use crate::{Host, HostError, Program};

/// The service that a host is modelled on when none has its name.
const MODEL: &str = "n1";
/// What the Dockerfile's `local` stage copies to the root of the image.
const IMAGE_ROOT: &str = "target/image";
const ENTRY_POINT: &str = "floodmark";
const DATA: &str = "/data";

/// The compose file and the Dockerfile that containers are made from.
#[derive(Debug, Clone, Copy)]
pub struct ComposeFiles {
    /// The compose file has a service for each host, or else `n1`, which stands for any other.
    pub compose: &'static str,
    /// The Dockerfile has a stage `local`, which makes an image of the folder `target/image` and
    /// runs `/floodmark`.
    pub dockerfile: &'static str,
}

/// The Docker Compose project of one run: its network, its image and a service for each host.
pub(super) struct Project {
    pub(super) engine: Engine,
    /// This machine's address on the containers' network.
    pub(super) gateway: IpAddr,
    services: Value,
    /// The executable that the image was built from.
    built: OnceCell<PathBuf>,
}

impl Project {
    /// Reads the compose file, and makes a network that has no way out of this machine.
    pub(super) async fn open(files: ComposeFiles) -> Result<Self, HostError> {
        let engine = Engine::open().await?;
        engine.write("docker-compose.yml", files.compose)?;
        engine.write("Dockerfile", files.dockerfile)?;
        let action = "read the compose file";
        let args = ["compose", "--file", "docker-compose.yml", "config", "--format", "json"];
        let mut config: Value =
            serde_json::from_str(&engine.docker(action, &args).await?).map_err(refusal(action))?;

        let action = "make a Docker network";
        let name = engine.project.as_str();
        let label = format!("com.docker.compose.project={name}");
        engine
            .docker(action, &["network", "create", "--internal", "--label", &label, name])
            .await?;
        let format = "{{range .IPAM.Config}}{{.Gateway}} {{end}}";
        let gateways = engine.docker(action, &["network", "inspect", "-f", format, name]).await?;
        let gateway = gateways.split(' ').find_map(|word| word.parse().ok().map(IpAddr::V4));
        let gateway = gateway.ok_or("it has no IPv4 gateway").map_err(refusal(action))?;
        Ok(Self { engine, gateway, services: config["services"].take(), built: OnceCell::new() })
    }

    pub(super) fn container(&self, host: &Host) -> String {
        format!("{}-{host}", self.engine.project)
    }

    /// Makes the host's container, or makes it anew around the same volume, and does not start it.
    pub(super) async fn create(&self, host: &Host, program: &Program) -> Result<(), HostError> {
        let action = format!("make a container for {host}");
        let built = self.built.get_or_try_init(|| self.build(&program.executable)).await?;
        if *built != program.executable {
            return Err(refusal(&action)(format!("the image holds only {}", built.display())));
        }
        let project = &self.engine.project;
        let file = format!("{host}.json");
        let content = json!({
            "services": { host.as_str(): self.service(host, program).map_err(refusal(&action))? },
            "volumes": { host.as_str(): {} },
            "networks": { "default": { "name": project, "external": true } },
        });
        self.engine.write(&file, &content.to_string())?;
        let args = ["compose", "-p", project, "--file", &file, "create", "--remove-orphans=false"];
        self.engine.docker(&action, &args).await.map(drop)
    }

    /// The compose file's service for `host`, changed to run `program`.
    fn service(&self, host: &Host, program: &Program) -> Result<Value, String> {
        let model = self.services.get(host.as_str()).or(self.services.get(MODEL));
        let mut service =
            model.and_then(Value::as_object).ok_or("no service is there to copy")?.clone();
        // Runs must not compete for ports, and only the nemesis decides what is up.
        for key in ["build", "ports", "depends_on", "healthcheck", "restart"] {
            service.remove(key);
        }
        let word = |word: &OsStr| match word.to_str() {
            _ if word == program.data => Ok(DATA.to_owned()),
            Some(text) => Ok(text.replace('$', "$$")),
            None => Err(format!("{word:?} is not UTF-8")),
        };
        let command = program.args.iter().map(|arg| word(arg)).collect::<Result<Vec<_>, _>>()?;
        let environment = (program.env.iter())
            .map(|(name, value)| Ok(format!("{}={}", word(name)?, word(value)?)))
            .collect::<Result<Vec<_>, String>>()?;

        let mut service = Value::Object(service);
        service["image"] = json!(self.engine.project);
        service["pull_policy"] = json!("never");
        service["container_name"] = json!(self.container(host));
        service["command"] = json!(command);
        service["environment"] = json!(environment);
        service["volumes"] = json!([{ "type": "volume", "source": host.as_str(), "target": DATA }]);
        // Output is read as it comes, and a log in the engine would grow without bound.
        service["logging"] = json!({ "driver": "none" });
        Ok(service)
    }

    async fn build(&self, executable: &Path) -> Result<PathBuf, HostError> {
        let root = self.engine.folder.join(IMAGE_ROOT);
        copy(executable, &root.join(ENTRY_POINT))?;
        for library in libraries(executable).await? {
            copy(&library, &root.join(library.strip_prefix("/").unwrap_or(&library)))?;
        }
        // Layers shared with another run could be removed by it halfway through this build.
        let tag = &self.engine.project;
        let args = ["build", "--no-cache", "--force-rm", "--target", "local", "--tag", tag, "."];
        self.engine.docker("build the image", &args).await?;
        Ok(executable.to_owned())
    }
}

fn copy(from: &Path, to: &Path) -> Result<(), HostError> {
    let copied = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(from, to));
    copied.map(drop).map_err(HostError::on_path("copy into the image", from))
}

/// The loader and shared libraries that `executable` needs. For a static one, `ldd` lists none.
async fn libraries(executable: &Path) -> Result<Vec<PathBuf>, HostError> {
    let listed = Command::new("ldd").arg(executable).output().await;
    let listed = listed.map_err(HostError::on_path("run ldd on", executable))?;
    let path = |line: &str| {
        let (path, _address) = line[line.find('/')?..].rsplit_once(" (")?;
        Some(PathBuf::from(path.split(" => ").next()?))
    };
    Ok(String::from_utf8_lossy(&listed.stdout).lines().filter_map(path).collect())
}
