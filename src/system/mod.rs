//! The systems that `--target` can name, and those of them that need no crate of their own.

pub(crate) mod builtin;
mod choice;
pub(crate) mod file;
pub(crate) mod http;
#[cfg(feature = "nats")]
mod nats;

pub(crate) use choice::Choice;

/// The settings that say which build of a system runs, and not how it is set up.
pub(crate) const BUILD_SETTINGS: [&str; 5] = ["strategy", "binary", "version", "home", "java"];

/// What `system` allows under the worst of the faults that `names` lists.
#[cfg(test)]
fn harm(
    system: &dyn floodmark_system::System,
    names: &str,
) -> Option<floodmark_system::promise::Harm> {
    system.promise(&crate::fault::worst_of(&crate::fault::kinds(names))).harm()
}
