//! Gives each distinct value of one key its [`ItemId`], and finds that id again.

use foldhash::HashMap;

use super::table::ItemId;
use crate::Value;

/// A map from the values of one key to their item ids.
///
/// Workloads count upwards, and consumers read in much the same order. A sorted list is then read
/// from end to end, where a hash map of a key's million values would miss the cache on each.
#[derive(Debug, Default)]
pub(super) struct ItemIds {
    /// Each integer value that was above all those before it, with its id.
    rising: Vec<(i64, ItemId)>,
    /// The place in `rising` after the last value that was found there.
    next: usize,
    others: HashMap<Value, ItemId>,
}

impl ItemIds {
    #[inline]
    pub(super) fn find(&self, value: &Value) -> Option<ItemId> {
        match self.place(value) {
            Some(place) => Some(self.rising[place].1),
            None => self.others.get(value).copied(),
        }
    }

    /// Returns the id of `value`. If the value is new, `add` makes its item.
    pub(super) fn intern(&mut self, value: Value, add: impl FnOnce(&Value) -> ItemId) -> ItemId {
        if let Some(number) = value.as_i64()
            && self.rising.last().is_none_or(|&(last, _)| last < number)
        {
            let item = add(&value);
            self.rising.push((number, item));
            item
        } else if let Some(place) = self.place(&value) {
            self.next = place + 1;
            self.rising[place].1
        } else {
            *self.others.entry(value).or_insert_with_key(add)
        }
    }

    #[inline]
    fn place(&self, value: &Value) -> Option<usize> {
        let number = value.as_i64()?;
        if self.rising.get(self.next).is_some_and(|&(next, _)| next == number) {
            return Some(self.next);
        }
        // Each value is at least one above the last, so without gaps only one place can hold it.
        let (&(first, _), &(last, _)) = self.rising.first().zip(self.rising.last())?;
        let steps = |to: i64| usize::try_from(number.abs_diff(to)).unwrap_or(usize::MAX);
        let end = self.rising.len() - 1;
        let low = end.saturating_sub(steps(last));
        let high = end.min(steps(first));
        let within = self.rising.get(low..=high)?;
        within.binary_search_by_key(&number, |&(known, _)| known).ok().map(|place| low + place)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::tables::Id;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn values_in_any_order_are_numbered_as_they_first_appear(
            numbers in prop::collection::vec(
                prop_oneof![30 => -20..20i64, 1 => Just(i64::MIN), 1 => any::<i64>()],
                0..100,
            ),
        ) {
            let mut ids = ItemIds::default();
            let mut seen = Vec::new();
            for number in numbers {
                let value =
                    if number % 7 == 0 { Value::from_json([number].into()) } else { number.into() };
                let known = seen.iter().position(|old| *old == value).map(ItemId::at);
                prop_assert_eq!(ids.find(&value), known);
                let fresh = ItemId::at(seen.len());
                let item = ids.intern(value, |value| {
                    seen.push(value.clone());
                    fresh
                });
                prop_assert_eq!(item, known.unwrap_or(fresh));
            }
        }
    }
}
