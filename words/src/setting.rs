//! Reads the value of a setting. Each error names the setting, and says what it may be.

use std::ops::RangeInclusive;
use std::time::Duration;

use strum::VariantArray;

use crate::{nearest_word, parse_time};

const MAX_DURATION: Duration = Duration::from_secs(3600);

/// The one of `choices` that prints as `value`, in any letter case.
pub fn choose<T: ToString>(
    key: &str,
    value: &str,
    choices: impl IntoIterator<Item = T>,
) -> Result<T, String> {
    let mut names = Vec::new();
    for choice in choices {
        match choice.to_string() {
            name if name.eq_ignore_ascii_case(value) => return Ok(choice),
            name => names.push(name),
        }
    }
    let nearest = nearest_word(value, names.iter().map(String::as_str));
    let hint = nearest.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default();
    Err(format!("{key} cannot be `{value}`{hint}; use one of {}", names.join(", ")))
}

pub fn variant<T: VariantArray + ToString + Copy>(key: &str, value: &str) -> Result<T, String> {
    choose(key, value, T::VARIANTS.iter().copied())
}

pub fn boolean(key: &str, value: &str) -> Result<bool, String> {
    choose(key, value, [true, false])
}

pub fn number(key: &str, value: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        format!("{key} cannot be `{value}`; use a whole number from {least} to {most}")
    })
}

pub fn duration(key: &str, value: &str, least_ms: u64) -> Result<Duration, String> {
    let range = Duration::from_millis(least_ms)..=MAX_DURATION;
    let fits =
        |time: &Duration| range.contains(time) && time.subsec_nanos().is_multiple_of(1_000_000);
    parse_time(value).filter(fits).ok_or_else(|| {
        let [least, most] = [*range.start(), MAX_DURATION].map(spell_duration);
        format!("{key} cannot be `{value}`; use whole milliseconds from {least} to {most}, such as 200ms")
    })
}

/// Writes a duration as a run's settings have it.
pub fn spell_duration(duration: Duration) -> String {
    match duration.as_millis() {
        0 => "0".to_owned(),
        millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
        millis => format!("{millis}ms"),
    }
}
