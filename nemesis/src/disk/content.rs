//! The content of one file on a modelled disk, now and as of its last sync. Holes take no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) const PAGE: u64 = 4096;

/// One page of a file's bytes.
type Page = Box<[u8; PAGE as usize]>;

/// One file's pages, and what a power loss would change them back to. Bytes at or past `length` are
/// zero in any page that exists.
#[derive(Default)]
pub(crate) struct Content {
    pages: BTreeMap<u64, Page>,
    length: u64,
    synced_length: u64,
    /// The synced form of each page that has changed since the last sync. `None` stands for a hole.
    undo: BTreeMap<u64, Option<Page>>,
    /// The pages of `undo` that a failed sync marked clean. No sync writes one until it changes again.
    unwritten: BTreeSet<u64>,
}

impl Content {
    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    /// How many pages the file keeps in memory.
    pub(crate) fn page_count(&self) -> u64 {
        (self.pages.len() + self.undo.len()) as u64
    }

    /// The stretches that are not holes, each with its offset.
    pub(crate) fn stretches(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.pages.iter().map(|(number, page)| {
            (number * PAGE, &page[..(self.length - number * PAGE).min(PAGE) as usize])
        })
    }

    /// The stretches that are not all zeros. The last ends with its last byte that is not.
    pub(crate) fn data(&self) -> Vec<Range<u64>> {
        let written = self.stretches().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0));
        let mut all: Vec<_> = written.collect();
        if let Some((_, last)) = all.last_mut() {
            *last = &last[..last.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)];
        }
        all.into_iter().map(|(start, bytes)| start..start + bytes.len() as u64).collect()
    }

    pub(crate) fn read(&self, offset: u64, most: u64) -> Vec<u8> {
        let end = offset.saturating_add(most).min(self.length);
        let mut bytes = vec![0; end.saturating_sub(offset) as usize];
        if !bytes.is_empty() {
            for (number, page) in self.pages.range(offset / PAGE..=(end - 1) / PAGE) {
                let start = offset.max(number * PAGE);
                let stop = end.min((number + 1) * PAGE);
                let within = (start % PAGE) as usize;
                bytes[(start - offset) as usize..(stop - offset) as usize]
                    .copy_from_slice(&page[within..within + (stop - start) as usize]);
            }
        }
        bytes
    }

    pub(crate) fn write(&mut self, mut offset: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let within = (offset % PAGE) as usize;
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE as usize - within));
            self.page_to_change(offset / PAGE)[within..within + part.len()].copy_from_slice(part);
            offset += part.len() as u64;
            bytes = rest;
            self.length = self.length.max(offset);
        }
    }

    pub(crate) fn set_length(&mut self, length: u64) {
        for (number, page) in self.pages.split_off(&length.div_ceil(PAGE)) {
            self.undo.entry(number).or_insert(Some(page));
        }
        self.unwritten.split_off(&length.div_ceil(PAGE));
        if length < self.length && self.pages.contains_key(&(length / PAGE)) {
            self.page_to_change(length / PAGE)[(length % PAGE) as usize..].fill(0);
        }
        self.length = length;
    }

    pub(crate) fn sync(&mut self) {
        self.undo.retain(|number, _| self.unwritten.contains(number));
        self.synced_length = self.length;
    }

    /// As ext4 and XFS do, marks the dirty pages clean though the disk lacks them. Reads are served
    /// from them until a power loss empties the cache (Rebello et al., USENIX ATC 2020).
    pub(crate) fn fail_sync(&mut self) {
        self.synced_length = self.length;
        self.cut_synced_form(self.length);
        self.unwritten = self.undo.keys().copied().collect();
    }

    /// Takes the file back to its last sync, but for `tear` bytes of what was appended. Returns how
    /// many appended bytes are gone, or the size of the pages that changed back.
    pub(crate) fn power_off(&mut self, tear: u64) -> u64 {
        let before = self.length;
        let tail = self.read(self.synced_length, tear);
        let overwritten = self.undo.range(..self.synced_length / PAGE).count() as u64 * PAGE;
        self.revert(|| true);
        self.length = self.synced_length;
        self.write(self.length, &tail);
        self.sync();
        before.saturating_sub(self.length) + overwritten
    }

    /// Loses the unsynced pages that `is_lost` picks, and keeps the length. Returns their size.
    pub(crate) fn lose_pages(&mut self, is_lost: impl FnMut() -> bool) -> u64 {
        let length = self.length;
        let lost = self.revert(is_lost);
        // A page that came back may be from a longer file.
        self.length = u64::MAX;
        self.set_length(length);
        self.sync();
        lost * PAGE
    }

    pub(crate) fn is_dirty(&self) -> bool {
        self.undo.len() > self.unwritten.len() || self.length != self.synced_length
    }

    /// Flips a bit, in the synced form too. Returns the new byte, if there is one at `at`.
    pub(crate) fn flip(&mut self, at: u64, bit: u8) -> Option<u8> {
        let number = at / PAGE;
        let within = (at % PAGE) as usize;
        self.pages.get(&number).filter(|_| at < self.length)?;
        if at >= self.synced_length {
            self.page_to_change(number);
        }
        let byte = &mut self.pages.get_mut(&number)?[within];
        *byte ^= 1 << bit;
        if let Some(Some(synced)) = self.undo.get_mut(&number).filter(|_| at < self.synced_length) {
            synced[within] ^= 1 << bit;
        }
        Some(*byte)
    }

    /// Shortens the file, in its synced form too, and syncs nothing else.
    pub(crate) fn chop(&mut self, length: u64) {
        self.set_length(length);
        self.synced_length = self.synced_length.min(length);
        self.cut_synced_form(length);
    }

    fn cut_synced_form(&mut self, length: u64) {
        self.undo.split_off(&length.div_ceil(PAGE));
        if let Some(Some(synced)) = self.undo.get_mut(&(length / PAGE)) {
            synced[(length % PAGE) as usize..].fill(0);
        }
    }

    /// Takes the unwritten pages, and the dirty ones that `is_lost` picks, back to their synced form.
    /// Returns how many those are.
    fn revert(&mut self, mut is_lost: impl FnMut() -> bool) -> u64 {
        let mut lost = 0;
        let unwritten = std::mem::take(&mut self.unwritten);
        let changed = std::mem::take(&mut self.undo).into_iter();
        for (number, page) in changed.filter(|(number, _)| unwritten.contains(number) || is_lost())
        {
            lost += 1;
            match page {
                Some(page) => self.pages.insert(number, page),
                None => self.pages.remove(&number),
            };
        }
        lost
    }

    fn page_to_change(&mut self, number: u64) -> &mut Page {
        self.unwritten.remove(&number);
        self.undo.entry(number).or_insert_with(|| self.pages.get(&number).cloned());
        self.pages.entry(number).or_insert_with(|| Box::new([0; PAGE as usize]))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_behaves_as_two_plain_copies_of_the_file_would() {
        for seed in 0..100 {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let mut content = Content::default();
            let mut now = Vec::<u8>::new();
            let mut synced = Vec::<u8>::new();
            for step in 0..40 {
                // Half of all places are at or beside the edge of a page.
                let mut place = || match random.random_range(0..3 * PAGE) {
                    at if at % 2 == 0 => at as usize,
                    at => (at / PAGE * PAGE + at / 2 % 3).saturating_sub(1) as usize,
                };
                let at = place();
                let size = place();
                match random.random_range(0..11) {
                    kind @ 0..4 => {
                        let at = if kind < 2 { now.len() } else { at };
                        content.write(at as u64, &vec![step + 1; size + 1]);
                        now.resize(now.len().max(at + size + 1), 0);
                        now[at..=at + size].fill(step + 1);
                    }
                    4 | 5 => {
                        content.set_length(at as u64);
                        now.resize(at, 0);
                    }
                    6 => {
                        content.sync();
                        synced.clone_from(&now);
                    }
                    7 => {
                        let flips = content.flip(at as u64, 7).is_some();
                        assert!(flips || now.get(at).is_none_or(|&byte| byte == 0));
                        if flips {
                            now[at] ^= 128;
                            // What was a hole when it was synced has no bit to flip.
                            let is_hole =
                                matches!(content.undo.get(&(at as u64 / PAGE)), Some(None));
                            synced
                                .get_mut(at)
                                .filter(|_| !is_hole)
                                .into_iter()
                                .for_each(|it| *it ^= 128);
                        }
                    }
                    8 => {
                        now.truncate(at);
                        synced.truncate(now.len());
                        content.chop(now.len() as u64);
                    }
                    9 => {
                        content.lose_pages(|| true);
                        synced.resize(now.len(), 0);
                        now.clone_from(&synced);
                    }
                    _ => {
                        let tear = if at % 2 == 0 { 0 } else { size };
                        content.power_off(tear as u64);
                        synced.extend(now.iter().skip(synced.len()).take(tear));
                        now.clone_from(&synced);
                    }
                }
                assert!(content.read(0, u64::MAX) == now, "seed {seed}, step {step}");
                assert!(
                    content.read(at as u64, size as u64)
                        == now[at.min(now.len())..(at + size).min(now.len())],
                    "seed {seed}, step {step}"
                );
            }
        }
    }

    #[test]
    fn a_page_whose_sync_failed_is_served_until_the_power_is_lost_or_it_is_written_again() {
        let mut content = Content::default();
        content.write(0, b"old");
        content.sync();
        content.write(0, b"new");
        content.write(PAGE, b"a");
        content.fail_sync();
        assert!(!content.is_dirty());
        content.write(PAGE + 1, b"b");
        content.sync();
        assert_eq!(content.read(0, 3), b"new");
        content.power_off(0);
        assert_eq!([content.read(0, 3), content.read(PAGE, 9)], [&b"old"[..], b"ab"]);
    }

    #[test]
    fn a_hole_takes_no_memory() {
        let mut content = Content::default();
        content.set_length(1 << 40);
        content.write(1 << 39, b"x");
        content.sync();
        assert_eq!(content.data().pop(), Some(1 << 39..(1 << 39) + 1));
        assert_eq!((content.page_count(), content.read((1 << 39) - 1, 3)), (1, b"\0x\0".to_vec()));
    }
}
