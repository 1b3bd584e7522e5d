//! The search for a short scenario that shows an anomaly reliably.
//!
//! A live scenario fails only by chance, so every decision rests on a sample of runs. The search
//! first finds the round of faults that matters. It then alternates between making the failure more
//! likely and dropping what it does not need: at a low hit rate, no sample could tell what is needed.

use std::time::Duration;

use anyhow::Result;

use super::edits::{self, Editable, faults, replaced};
use crate::campaign::Rate;
use crate::fault::FaultKind;

/// A hit rate that is not worth trying to raise.
const RELIABLE: f64 = 0.93;
/// The runs that weed out a poor candidate, and the further ones that confirm a good one.
const GLANCE: u32 = 4;
const CONFIRM: u32 = 8;
/// How far a candidate's hit rate may seem to fall short, by chance, of the one that it replaces.
const SLACK: f64 = 0.09;
/// The rounds that are compared before the best is taken.
const SHORTLIST: usize = 3;
/// A round is repeated to raise its hit rate only while the scenario stays this short.
const FEW_FAULTS: usize = 8;

/// Runs candidates.
pub(super) trait Oracle<S> {
    /// Each candidate's hit rate in `times` runs, or in fewer if time runs out.
    async fn sample(&self, candidates: &[Vec<S>], times: u32) -> Result<Vec<Rate>>;

    /// The share of the search's time that is spent, from 0 to 1.
    fn spent(&self) -> f64;

    /// How many runs go on at once.
    fn width(&self) -> usize;
}

pub(super) struct Search<'a, S, O> {
    pub(super) oracle: &'a O,
    /// True for lockstep, where one run tells all.
    pub(super) is_certain: bool,
    pub(super) allowed: Vec<FaultKind>,
    pub(super) failover: Duration,
    pub(super) steps: Vec<S>,
    pub(super) rate: Rate,
}

impl<S: Editable, O: Oracle<S>> Search<'_, S, O> {
    /// The shortest reliable scenario that was found, or None if the anomaly never showed again.
    pub(super) async fn run(mut self) -> Result<Option<Vec<S>>> {
        let most_faults = faults(&self.steps).min(FEW_FAULTS);
        if !self.locate().await? {
            return Ok(None);
        }
        self.narrow().await?;
        let mut fruitless = 0;
        while self.has_time() && fruitless < if self.rate.share() < RELIABLE { 2 } else { 1 } {
            let before = self.steps.clone();
            self.sharpen().await?;
            self.reduce().await?;
            fruitless = if self.steps == before { fruitless + 1 } else { 0 };
        }
        self.adopt_if_as_good(self.steps.iter().map(S::insisting).collect()).await?;
        self.repeat(most_faults).await?;
        Ok(Some(self.steps))
    }

    fn has_time(&self) -> bool {
        self.oracle.spent() < 0.85
    }

    async fn rate_of(&self, steps: &[S], times: u32) -> Result<Rate> {
        Ok(self.oracle.sample(&[steps.to_vec()], if self.is_certain { 1 } else { times }).await?[0])
    }

    /// A scenario was chosen partly for its luck, so its rate needs runs that played no part in that.
    async fn measure_again(&mut self) -> Result<()> {
        self.rate = self.rate + self.rate_of(&self.steps, CONFIRM).await?;
        Ok(())
    }

    /// Tries single rounds, and now and then longer stretches, until some fail. Takes the likeliest.
    async fn locate(&mut self) -> Result<bool> {
        let original = self.steps.clone();
        let (opening, rounds) = edits::rounds(&original);
        let mut shortlist: Vec<(Vec<S>, Rate)> = Vec::new();
        for pass in 1usize.. {
            let length = 1 << pass.trailing_zeros();
            let stretch = |start: usize| {
                [&opening[..], &rounds[start..rounds.len().min(start + length)].concat()].concat()
            };
            let starts =
                (0..rounds.len().saturating_sub(length / 2).max(1)).step_by(length.div_ceil(2));
            let candidates: Vec<_> = starts.map(stretch).collect();
            for batch in candidates.chunks(self.oracle.width() * 2) {
                let rates = self.oracle.sample(batch, 1).await?;
                for (steps, _) in batch.iter().zip(rates).filter(|(_, rate)| rate.hits > 0) {
                    shortlist.push((steps.clone(), self.rate_of(steps, CONFIRM).await?));
                }
                let is_enough = shortlist.len() >= SHORTLIST
                    || shortlist.iter().any(|(_, rate)| rate.share() >= RELIABLE);
                if is_enough || !self.has_time() {
                    break;
                }
            }
            if !shortlist.is_empty() || self.is_certain || !self.has_time() {
                break;
            }
        }
        let best = shortlist
            .into_iter()
            .max_by_key(|(steps, rate)| (rate.hits, std::cmp::Reverse(steps.len())));
        Ok(best.map(|best| (self.steps, self.rate) = best).is_some())
    }

    /// A round that failed within a stretch may have passed alone only by chance, so each gets more tries.
    async fn narrow(&mut self) -> Result<()> {
        let (opening, rounds) = edits::rounds(&self.steps);
        if rounds.len() > 1 {
            let singles: Vec<_> = rounds.iter().map(|round| [&opening, *round].concat()).collect();
            let rates = self.oracle.sample(&singles, CONFIRM).await?;
            let best = singles.into_iter().zip(rates).max_by_key(|(_, rate)| rate.hits);
            if let Some(best) =
                best.filter(|(_, rate)| rate.hits > 0 && rate.share() >= self.rate.share() / 3.0)
            {
                (self.steps, self.rate) = best;
            }
        }
        Ok(())
    }

    async fn sharpen(&mut self) -> Result<()> {
        self.measure_again().await?;
        let mut next = 0;
        while self.rate.share() < RELIABLE && self.has_time() {
            let Some(variant) =
                S::sharper(&self.steps, &self.allowed, self.failover).into_iter().nth(next)
            else {
                break;
            };
            next += 1;
            let glance = self.rate_of(&variant, GLANCE).await?;
            if glance.hits > 0 && glance.share() >= self.rate.share() {
                // Only fresh runs count, or luck in the glance would pass for an improvement.
                let rate = self.rate_of(&variant, CONFIRM).await?;
                if rate.runs == CONFIRM && rate.share() > self.rate.share() {
                    (self.steps, self.rate) = (variant, rate);
                    self.measure_again().await?;
                }
            }
        }
        Ok(())
    }

    /// Drops quarters, then eighths, and so on down to single steps, from the end back. Then tries
    /// plainer steps in place of those that are left.
    async fn reduce(&mut self) -> Result<()> {
        let mut size = (self.steps.len() / 4).max(1);
        while size > 0 {
            let mut end = self.steps.len();
            while end > 0 && self.has_time() {
                let start = end.saturating_sub(size);
                self.adopt_if_as_good([&self.steps[..start], &self.steps[end..]].concat()).await?;
                end = start;
            }
            size /= 2;
        }
        for at in 0..self.steps.len() {
            for plainer in self.steps[at].plainer() {
                self.adopt_if_as_good(replaced(&self.steps, at, &[plainer])).await?;
            }
        }
        Ok(())
    }

    async fn adopt_if_as_good(&mut self, candidate: Vec<S>) -> Result<()> {
        if candidate == self.steps {
            return Ok(());
        }
        let needed = self.rate.share() - SLACK;
        let glance = self.rate_of(&candidate, GLANCE).await?;
        if glance.hits == 0 || glance.share() < needed - 0.25 {
            return Ok(());
        }
        let rate = if self.is_certain {
            glance
        } else {
            glance + self.rate_of(&candidate, CONFIRM).await?
        };
        if (self.is_certain || rate.runs == GLANCE + CONFIRM) && rate.share() >= needed {
            // The runs are pooled, so that many small concessions cannot add up to a large one.
            self.rate = self.rate + rate;
            self.steps = candidate;
        }
        Ok(())
    }

    /// What cannot be made likely can still be tried several times in one run.
    async fn repeat(&mut self, most_faults: usize) -> Result<()> {
        let once = self.rate_of(&self.steps, 2 * CONFIRM).await?;
        let times = most_faults / faults(&self.steps).max(1);
        if once.hits < once.runs && (once + self.rate).share() < RELIABLE && times > 1 {
            let repeated = S::repeated(&self.steps, times, self.failover);
            if self.rate_of(&repeated, CONFIRM).await?.share() > once.share() {
                self.steps = repeated;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::fault::{ALL, kinds};
    use crate::schedule::{Generator, Step};

    const FAILOVER: Duration = Duration::from_millis(400);

    /// A system that fails when a wipe follows a power loss within one round: by chance, unless a
    /// partition holds the window open.
    struct Flaky {
        random: RefCell<ChaCha8Rng>,
        runs: Cell<u32>,
    }

    fn chance(steps: &[Step]) -> f64 {
        let in_round = |round: &[Step]| {
            let at =
                |kind: &str| round.iter().position(|step| step.action.fault() == kind.parse().ok());
            match (at("power-off"), at("wipe"), at("partition")) {
                (Some(first), Some(second), Some(cut)) if first < second && cut < second => 1.0,
                (Some(first), Some(second), _) if first < second => 0.4,
                _ => 0.0,
            }
        };
        steps.split_inclusive(Step::ends_round).map(in_round).fold(0.0, f64::max)
    }

    impl Oracle<Step> for Flaky {
        async fn sample(&self, candidates: &[Vec<Step>], times: u32) -> Result<Vec<Rate>> {
            self.runs.set(self.runs.get() + times * candidates.len() as u32);
            let hits = |steps| {
                (0..times).filter(|_| self.random.borrow_mut().random_bool(chance(steps))).count()
            };
            Ok(candidates
                .iter()
                .map(|steps| Rate { hits: hits(steps) as u32, runs: times })
                .collect())
        }

        fn spent(&self) -> f64 {
            f64::from(self.runs.get()) / 600.0
        }

        fn width(&self) -> usize {
            4
        }
    }

    async fn shrink(seed: u64, culprit: &str) -> Option<Vec<Step>> {
        let mut generator = Generator::new(seed, &kinds("kill transfer"), 1, FAILOVER);
        let mut rounds: Vec<Vec<Step>> = (0..20).map(|_| generator.round()).collect();
        rounds[11] = culprit.split(';').map(|step| step.parse().unwrap()).collect();
        let oracle =
            Flaky { random: RefCell::new(ChaCha8Rng::seed_from_u64(seed)), runs: Cell::new(0) };
        let (steps, allowed) = (rounds.concat(), ALL.to_vec());
        assert!(faults(&steps) >= 30);
        Search {
            oracle: &oracle,
            is_certain: false,
            allowed,
            failover: FAILOVER,
            steps,
            rate: Rate::default(),
        }
        .run()
        .await
        .unwrap()
    }

    #[tokio::test]
    async fn a_flaky_failure_ends_as_its_few_needed_faults_and_reliable() {
        for seed in 0..20 {
            let steps = shrink(
                seed,
                "kill n2; power-off n1; sleep 5ms; pause n3; wipe n2; start all; await ack",
            )
            .await
            .unwrap();
            assert_eq!(chance(&steps), 1.0, "seed {seed}: {steps:?}");
            assert_eq!(steps.len(), 3, "seed {seed}: {steps:?}");
            assert!(steps[2].action.fault() == "wipe".parse().ok());
        }
    }

    #[tokio::test]
    async fn a_failure_that_never_shows_again_gives_no_scenario() {
        assert_eq!(shrink(1, "wipe n2; power-off n1; await ack").await, None);
    }
}
