//! Phrases shared by summaries, reasons and warnings.

use std::fmt::Display;

/// A number with its noun, as in `1 record` and `2 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A list in words, as in `a`, `a and b` and `a, b and c`. A long one has its first five members,
/// and then `and 7 more`.
pub fn list<T: Display>(members: impl IntoIterator<Item = T>) -> String {
    let mut members = members.into_iter();
    let mut shown: Vec<String> = members.by_ref().take(5).map(|m| m.to_string()).collect();
    match members.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.pop() {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// A list after its noun, as in `key 1` and `keys 1 and 2`.
pub fn named<T: Display>(noun: &str, members: impl IntoIterator<Item = T>) -> String {
    let members: Vec<T> = members.into_iter().collect();
    format!("{noun}{} {}", if members.len() == 1 { "" } else { "s" }, list(members))
}

/// A range of offsets in words, as in `offset 3` and `offsets 3 to 7`.
pub fn offsets(first: u64, last: u64) -> String {
    if first == last { format!("offset {first}") } else { format!("offsets {first} to {last}") }
}
