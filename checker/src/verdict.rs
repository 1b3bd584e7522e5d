use crate::*;
/// How to judge a history.
#[derive(Clone, Debug, Default)]
pub struct Options {
    allowed: std::collections::BTreeSet<Kind>,
}
impl Options {
    /// Reports `kind` under [`Outcome::allowed`], where it fails nothing.
    #[must_use]
    pub fn allow(mut self, kind: Kind) -> Self {
        self.allowed.insert(kind);
        self
    }
}
/// Judges a history.
pub fn check(history: &History, _options: &Options) -> Outcome {
    Outcome {
        format: 1,
        verdict: Verdict::Unknown,
        reasons: vec!["the checks are not built yet".into()],
        warnings: vec![],
        counts: Default::default(),
        allowed: Default::default(),
        anomalies: vec![],
        stats: stats::measure(history),
    }
}
