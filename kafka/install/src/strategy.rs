//! The ways in which Kafka's followers have truncated their logs, from release to release.

use std::str::FromStr;

use floodmark_words::setting::variant;

/// How a follower finds the offset to truncate to. The built-in log has strategies of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TruncationStrategy {
    /// The follower truncates to its own high watermark.
    OwnHw,
    /// The follower asks the leader once where its last epoch ends.
    Kip101,
    /// The follower asks until it finds an epoch that the leader has too.
    Kip279,
    /// The leader answers any fetch with the point at which the logs diverge.
    Kip595,
}

impl TruncationStrategy {
    /// Whether a follower always truncates far enough to match its leader.
    pub fn is_safe(self) -> bool {
        matches!(self, Self::Kip279 | Self::Kip595)
    }
}

impl FromStr for TruncationStrategy {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "high-watermark" => Ok(Self::OwnHw),
            "leader-epoch" => Ok(Self::Kip595),
            _ => variant("Kafka's strategy", name),
        }
    }
}
