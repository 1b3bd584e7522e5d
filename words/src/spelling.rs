//! Suggests the word that a user may have meant, after a typing mistake.

/// How much of a word is compared and shown.
const SHOWN: usize = 60;

/// The one of `known` that `word` is most likely a slip for, if any is near enough.
pub fn nearest_word<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.chars().take(SHOWN).collect::<String>().to_lowercase();
    let distance = |other: &&str| strsim::damerau_levenshtein(&word, &other.to_lowercase());
    known.into_iter().filter(|other| distance(other) <= other.len() / 3).min_by_key(distance)
}

/// The message for a word that is none of `known`: the nearest if it looks like a slip, or else all.
pub fn unknown_word<'a>(
    what: &str,
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest_word(word, known.iter().copied()) {
        Some(nearest) => format!("there is no {what} `{word:.SHOWN$}`; did you mean `{nearest}`?"),
        None => format!("there is no {what} `{word:.SHOWN$}`; use one of {}", known.join(", ")),
    }
}
