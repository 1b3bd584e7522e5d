//! The replicated log that is built into floodmark.

mod command;
mod epochs;
mod ids;
mod settings;
mod strategy;

pub use command::Command;
pub use settings::{Acks, Election, Restart, SettingError, Settings};
pub use strategy::Strategy;
