//! The workloads that a system may be asked to run.

use floodmark_history::Coordinated;
use floodmark_words::unknown_word;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    VariantNames,
)]
#[serde(into = "&str", try_from = "String")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown)]
pub enum WorkloadKind {
    #[default]
    Log,
    Txn,
    Group,
    ExactlyOnce,
}

fn unknown(name: &str) -> String {
    unknown_word("workload", name, WorkloadKind::VARIANTS.iter().copied())
}

impl TryFrom<String> for WorkloadKind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl WorkloadKind {
    /// None for the default, which files and titles leave unsaid.
    pub fn stated(self) -> Option<Self> {
        (self != Self::Log).then_some(self)
    }

    pub fn needs(self, coordinated: Coordinated) -> bool {
        match coordinated {
            Coordinated::Group => matches!(self, Self::Group | Self::ExactlyOnce),
            Coordinated::Transactions => matches!(self, Self::Txn | Self::ExactlyOnce),
        }
    }

    /// How many of the partitions, from the first on, its group must get through. If there are
    /// others, they are the outputs.
    pub fn inputs(self, partitions: u32) -> u32 {
        match self {
            Self::Log | Self::Txn => 0,
            Self::Group => partitions,
            Self::ExactlyOnce => partitions / 2,
        }
    }
}
