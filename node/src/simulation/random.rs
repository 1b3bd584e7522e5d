//! Supplies all the randomness of a simulated run, from its seed.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The simulation's seeded random number generator.
pub(super) struct SeededRandom(ChaCha8Rng);

impl SeededRandom {
    pub(super) fn new(seed: u64) -> SeededRandom {
        SeededRandom(ChaCha8Rng::seed_from_u64(seed))
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        chance > 0 && self.0.random_ratio(chance, 100)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    pub(super) fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.random_range(range)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(super) fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_micros(self.0.random_range(1..=longest.as_micros() as u64))
    }

    /// Draws how long a fault lasts, from far below the cluster's timeouts to well above them.
    pub(super) fn outage(&mut self) -> Duration {
        let longest = self.pick(&[20, 100, 300]);
        self.up_to(Duration::from_millis(longest))
    }
}
