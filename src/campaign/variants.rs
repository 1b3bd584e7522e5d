//! Every combination of the values that some settings are to take.

use anyhow::{Result, ensure};
use floodmark_system::secrets;

use crate::run::Choices;

const MAX_VARIANTS: usize = 64;

/// One combination of the values of the settings that are varied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Variant {
    pub(crate) settings: Vec<(String, String)>,
}

impl Variant {
    pub(crate) fn over(&self, base: &Choices) -> Choices {
        Choices { settings: [base.settings.as_slice(), &self.settings].concat(), ..base.clone() }
    }

    /// The variant's name, such as `own-hw acks=1`.
    pub(crate) fn name(&self) -> String {
        if self.settings.is_empty() {
            return "as-given".into();
        }
        let word = |(key, value): &(String, String)| {
            if key == "strategy" { value.clone() } else { format!("{key}={value}") }
        };
        self.settings.iter().map(word).collect::<Vec<_>>().join(" ")
    }
}

/// Every combination of these keys' values. The last key varies fastest. With no keys there is one
/// variant, which sets nothing.
pub(crate) fn variants(axes: &[(String, Vec<String>)]) -> Result<Vec<Variant>> {
    let mut variants = vec![Variant::default()];
    for (place, (key, values)) in axes.iter().enumerate() {
        ensure!(!values.is_empty(), "give {key} at least one value");
        ensure!(
            values.iter().all(|value| !secrets::is_credential(key, value)),
            "{key} looks like a secret, and its values would name the runs; give it as one setting"
        );
        ensure!(axes[..place].iter().all(|(earlier, _)| earlier != key), "{key} is varied twice");
        ensure!(
            variants.len() * values.len() <= MAX_VARIANTS,
            "that makes more than {MAX_VARIANTS} combinations"
        );
        for (at, value) in values.iter().enumerate() {
            ensure!(!values[..at].contains(value), "{key} has the value {value} twice");
        }
        let with = |variant: &Variant, value: &String| Variant {
            settings: [variant.settings.clone(), vec![(key.clone(), value.clone())]].concat(),
        };
        variants = variants
            .iter()
            .flat_map(|variant| values.iter().map(|value| with(variant, value)))
            .collect();
    }
    Ok(variants)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(axes: &[(&str, &str)]) -> Result<Vec<String>> {
        let axes: Vec<_> = axes
            .iter()
            .map(|(key, values)| (key.to_string(), values.split(',').map(String::from).collect()))
            .collect();
        Ok(variants(&axes)?.iter().map(Variant::name).collect())
    }

    #[test]
    fn variants_are_every_combination_once() {
        assert_eq!(names(&[]).unwrap(), ["as-given"]);
        assert_eq!(
            names(&[("strategy", "a,b"), ("acks", "1,all")]).unwrap(),
            ["a acks=1", "a acks=all", "b acks=1", "b acks=all"]
        );
        assert!(names(&[("acks", "1"), ("acks", "0")]).is_err());
        assert!(names(&[("acks", "1,1")]).is_err());
    }
}
