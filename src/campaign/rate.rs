//! How often something happened in a number of runs, and how far that can be trusted.

/// How many of some runs showed an anomaly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Add, derive_more::Display)]
#[display("{hits} of {runs} (95% interval {})", self.interval_in_words())]
pub(crate) struct Rate {
    pub(crate) hits: u32,
    pub(crate) runs: u32,
}

impl Rate {
    pub(crate) fn add(&mut self, hit: bool) {
        self.hits += u32::from(hit);
        self.runs += 1;
    }

    pub(crate) fn share(self) -> f64 {
        f64::from(self.hits) / f64::from(self.runs.max(1))
    }

    /// The chance of a hit in the next run, by Laplace's rule. Few runs never make it 0 or 1.
    pub(crate) fn next_chance(self) -> f64 {
        f64::from(self.hits + 1) / f64::from(self.runs + 2)
    }

    /// Whether the 95% interval of the difference leaves out zero, by Newcombe's method from the two
    /// Wilson intervals.
    pub(crate) fn differs_from(self, other: Rate) -> bool {
        let (high, low) = if self.share() > other.share() { (self, other) } else { (other, self) };
        high.share() - low.share()
            > (high.share() - high.interval().0).hypot(low.interval().1 - low.share())
    }

    pub(crate) fn interval_in_words(self) -> String {
        let (low, high) = self.interval();
        format!("{:.0}% to {:.0}%", low * 100.0, high * 100.0)
    }

    /// The 95% Wilson score interval, which stays honest at 0 hits and with few runs.
    pub(crate) fn interval(self) -> (f64, f64) {
        const Z: f64 = 1.959_964;
        if self.runs == 0 {
            return (0.0, 1.0);
        }
        let share = self.share();
        let runs = f64::from(self.runs);
        let weight = Z * Z / runs;
        let spread = Z * (share * (1.0 - share) / runs + weight / (4.0 * runs)).sqrt();
        let bound =
            |spread: f64| ((share + weight / 2.0 + spread) / (1.0 + weight)).clamp(0.0, 1.0);
        (bound(-spread), bound(spread))
    }
}

/// How many tries, each of which hits by `chance`, all miss no more often than `misses`.
pub(super) fn tries(chance: f64, misses: f64) -> u32 {
    ((misses.ln() / (-chance).ln_1p()).ceil() as u32).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rarer_hit_needs_more_tries() {
        assert_eq!([1.0, 0.95, 0.5, 0.1].map(|chance| tries(chance, 0.001)), [1, 3, 10, 66]);
    }

    #[test]
    fn the_interval_is_wilsons() {
        for (hits, runs, low, high) in
            [(81, 263, 0.2553, 0.3662), (0, 20, 0.0, 0.1611), (1, 29, 0.0061, 0.1718)]
        {
            let interval = Rate { hits, runs }.interval();
            assert!(
                (interval.0 - low).abs() < 1e-4 && (interval.1 - high).abs() < 1e-4,
                "{interval:?}"
            );
        }
    }
}
