//! The order of a campaign's cases, and how shards share them.
//!
//! Cases come in rounds, each with one run of every cell that wants another, so a budget that ends
//! early has still tried everything about equally. A case's number depends on the file alone, which
//! lets shards agree without talking. Runs that the file does not list, which are the canaries of its
//! targets and the top-ups, are numbered from [`MAX_CASES`] up, so that they move no other.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The most cases of one night, which bounds its memory and its summaries.
pub(super) const MAX_CASES: usize = 100_000;
const MAX_SHARDS: u32 = 256;

/// One case in the order of a night: its number, its cell and its round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) number: usize,
    /// Its place among the campaign's cells.
    pub(super) cell: usize,
    pub(super) round: u32,
}

/// The cases of one shard, in order. `runs` is how many each cell wants, or `None` for no end.
pub(super) fn turns(runs: Vec<Option<u32>>, shard: Shard) -> impl Iterator<Item = Turn> {
    let round = move |round: u32| {
        let cells =
            runs.iter().enumerate().filter(|(_, runs)| runs.is_none_or(|runs| round < runs));
        Some(cells.map(|(cell, _)| (cell, round)).collect::<Vec<_>>())
            .filter(|turns| !turns.is_empty())
    };
    let all = (0..).map_while(round).flatten().take(MAX_CASES).enumerate();
    all.map(|(number, (cell, round))| Turn { number, cell, round })
        .filter(move |turn| shard.has(turn.number))
}

/// One of the parts that a night is split into. It is written `I/N`, with I from 1 to N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{number}/{of}")]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Shard {
    pub(super) number: u32,
    pub(super) of: u32,
}

impl Shard {
    pub(crate) const WHOLE: Shard = Shard { number: 1, of: 1 };

    pub(super) fn has(self, case: usize) -> bool {
        case % self.of as usize == self.number as usize - 1
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(number, of)| Some((number.parse().ok()?, of.parse().ok()?)));
        match numbers {
            Some((number, of)) if (1..=of).contains(&number) && of <= MAX_SHARDS => {
                Ok(Shard { number, of })
            }
            _ => Err(format!(
                "write it as I/N, like 1/4, with I from 1 to N and N at most {MAX_SHARDS}"
            )),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_the_cells_that_want_another_run() {
        let cells = |runs: Vec<_>| {
            turns(runs, Shard::WHOLE).take(8).map(|turn| turn.cell).collect::<Vec<_>>()
        };
        assert_eq!(cells(vec![Some(1), None, Some(2)]), [0, 1, 2, 1, 2, 1, 1, 1]);
        assert_eq!(cells(vec![Some(1), Some(2)]), [0, 1, 1]);
    }

    #[test]
    fn shards_share_out_every_case_once() {
        let runs = vec![Some(1), Some(7), Some(3)];
        let mut shared: Vec<_> =
            (1..=3).flat_map(|number| turns(runs.clone(), Shard { number, of: 3 })).collect();
        shared.sort_by_key(|turn| turn.number);
        assert_eq!(shared, turns(runs, Shard::WHOLE).collect::<Vec<_>>());
    }
}
