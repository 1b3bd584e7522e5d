//! Prepares a JDK 25 to run simulations: patches copies of its classes, and compiles the Java that
//! `nemesis/java` holds.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::sources::{PATCHER, SOURCES};
use crate::HostError;

/// The variables through which a user gives every JVM options. A simulation takes none.
const JAVA_OPTIONS: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];

/// The flags that every simulation's JVM gets.
const FLAGS: &[&str] = &[
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+UnlockExperimentalVMOptions",
    // Rewritten classes have no stack maps.
    "-XX:-BytecodeVerificationRemote",
    // With these, nothing that a program can see depends on the machine, the compiler or chance.
    "-XX:hashCode=2",
    "-XX:-OmitStackTraceInFastThrow",
    "-XX:ActiveProcessorCount=2",
    "-Duser.timezone=UTC",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Djdk.net.hosts.file=/dev/null",
    "-Djava.net.preferIPv4Stack=true",
    "-Djava.nio.channels.spi.SelectorProvider=floodmark.sim.net.Provider",
    // The threads of a killed process never end, and must be collected.
    "-Djdk.trackAllThreads=false",
    // A run takes one core.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:ReservedCodeCacheSize=240m",
    "-Xms256m",
    #[cfg(target_os = "linux")]
    "-XX:+UseTransparentHugePages",
    "-XX:+ExitOnOutOfMemoryError",
    // Standard output carries the events.
    "-XX:+DisplayVMOutputToStderr",
    "-Xlog:disable",
    // Programs that were written for older Javas reach into the JDK.
    "--add-exports=java.base/floodmark.sim=ALL-UNNAMED",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "--enable-native-access=ALL-UNNAMED",
];

/// A JDK 25 with the classes that make it simulate a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulator {
    java: PathBuf,
    cache: PathBuf,
    /// The folder of the classes that replace or join those of `java.base`.
    patch: PathBuf,
    /// Further flags for the JVM, such as the size of the heap that all of its processes share.
    flags: Vec<String>,
}

impl Simulator {
    /// The release of Java whose classes the patches fit.
    pub const JAVA_VERSION: u32 = 25;

    /// Makes the classes for `java` under `cache`, unless they are there. That takes some seconds.
    pub fn prepare(java: &Path, cache: &Path) -> Result<Simulator, HostError> {
        let java = java.canonicalize().map_err(HostError::on_path("find", java))?;
        let classes = java.with_file_name("../lib/modules");
        let jdk = fs::metadata(&classes).map_err(HostError::on_path("find", &classes))?;
        let patch = cache.join(name_for("jdk", (SOURCES, &java, jdk.len(), jdk.modified().ok())));
        let simulator = Simulator { java, cache: cache.into(), patch, flags: Vec::new() };
        make_once(&simulator.patch, |sources, classes| simulator.patch_jdk(sources, classes))?;
        Ok(simulator)
    }

    /// This simulator, with one more flag for its JVM.
    pub fn with_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// The folder that has the simulation's own classes.
    pub fn folder(&self) -> &Path {
        &self.patch
    }

    /// Compiles one file against `class_path`, unless that has been done. Returns the folder of
    /// its classes.
    pub fn compile(
        &self,
        file: &str,
        source: &str,
        class_path: &OsStr,
    ) -> Result<PathBuf, HostError> {
        self.make("program", (file, source, class_path), |tools| {
            let flags = ["-nowarn", "-proc:none", "-cp"].map(OsStr::new);
            tools.compile(&[(file, source)], flags.into_iter().chain([class_path]))
        })
    }

    /// Has `fill` make a folder of classes in the cache, unless there is one that was `made_from`
    /// the same things. Returns that folder.
    pub fn make(
        &self,
        kind: &str,
        made_from: impl Hash,
        fill: impl FnOnce(&JavaTools<'_>) -> io::Result<()>,
    ) -> Result<PathBuf, HostError> {
        let folder = self.cache.join(name_for(kind, made_from));
        make_once(&folder, |sources, classes| fill(&JavaTools { jdk: self, sources, classes }))?;
        Ok(folder)
    }

    fn patch_jdk(&self, sources: &Path, classes: &Path) -> io::Result<()> {
        for (name, text) in SOURCES {
            let file = sources.join(name);
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(file, text)?;
        }
        run(self.java().current_dir(sources).arg(PATCHER).arg(classes))?;

        let mut module = OsString::from("java.base=.:");
        module.push(classes);
        let mut javac = self.javac(sources, classes);
        // The hooks run while the JDK boots, before it can link a concatenation of strings.
        javac.args(["-XDstringConcat=inline", "--patch-module"]).arg(module);
        run(javac.args(SOURCES.iter().map(|(name, _)| name)))
    }

    fn java(&self) -> Command {
        let mut java = Command::new(&self.java);
        for name in JAVA_OPTIONS {
            java.env_remove(name);
        }
        // Java reads file names by the locale, and the plain C locale has no accents.
        java.env("LC_ALL", "C.UTF-8");
        java
    }

    fn javac(&self, sources: &Path, classes: &Path) -> Command {
        let mut javac = self.java();
        javac.args(["-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"]);
        javac.current_dir(sources).arg("-d").arg(classes);
        javac
    }

    /// The command that starts a JVM, with `scratch` for its temporary files.
    pub(super) fn command(&self, scratch: &Path) -> Command {
        let joined =
            |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
        let mut java = self.java();
        java.args(FLAGS).args(&self.flags).current_dir(scratch);
        java.arg(joined("--patch-module=java.base=", &self.patch));
        java.arg(joined("-Djava.io.tmpdir=", scratch)).arg("floodmark.sim.Main");
        java
    }
}

/// The JDK's tools, while they fill one folder of classes. A source is its file's name and its text.
pub struct JavaTools<'a> {
    jdk: &'a Simulator,
    sources: &'a Path,
    classes: &'a Path,
}

impl JavaTools<'_> {
    /// Compiles `sources` into the folder.
    pub fn compile(
        &self,
        sources: &[(&str, &str)],
        flags: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> io::Result<()> {
        sources.iter().try_for_each(|(file, text)| fs::write(self.sources.join(file), text))?;
        let files = sources.iter().map(|(file, _)| file);
        run(self.jdk.javac(self.sources, self.classes).args(flags).args(files))
    }

    /// Runs a program from its source. Its arguments are the folder, and then `inputs`.
    pub fn run(&self, (file, text): (&str, &str), inputs: &[PathBuf]) -> io::Result<()> {
        fs::write(self.sources.join(file), text)?;
        let mut java = self.jdk.java();
        java.current_dir(self.sources).args(["-XX:TieredStopAtLevel=1", file]);
        run(java.arg(self.classes).args(inputs))
    }
}

/// A name for a folder of the cache, which changes with whatever it is made from.
fn name_for(kind: &str, made_from: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    made_from.hash(&mut hasher);
    format!("{kind}-{:016x}", hasher.finish())
}

/// Has `fill` make `folder` all at once, unless it is there. `fill` gets an empty folder for
/// sources, and one for classes.
fn make_once(
    folder: &Path,
    fill: impl FnOnce(&Path, &Path) -> io::Result<()>,
) -> Result<(), HostError> {
    if folder.exists() {
        return Ok(());
    }
    let make = || {
        let cache = folder.parent().unwrap_or(folder);
        fs::create_dir_all(cache)?;
        let draft = tempfile::Builder::new().prefix(".draft-").tempdir_in(cache)?;
        let [sources, classes] = ["sources", "classes"].map(|name| draft.path().join(name));
        fs::create_dir(&sources).and_then(|()| fs::create_dir(&classes))?;
        fill(&sources, &classes)?;
        // Another floodmark may have been quicker.
        fs::rename(&classes, folder).or_else(|error| folder.exists().then_some(()).ok_or(error))
    };
    make().map_err(HostError::on_path("prepare the simulation in", folder))
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    let said = [output.stderr, output.stdout].concat();
    let said = String::from_utf8_lossy(&said);
    let start = said.lines().take(3).collect::<Vec<_>>().join("\n");
    if output.status.success() { Ok(()) } else { Err(io::Error::other(start)) }
}
