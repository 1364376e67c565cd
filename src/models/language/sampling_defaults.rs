//! The sampling that a model's own files ask for.

use super::GenerateOptions;
use crate::Result;
use crate::models::settings::Settings;

impl GenerateOptions {
    /// From a `generation_config.json`.
    pub(super) fn from_transformers(settings: &Settings) -> Result<Self> {
        let names = ["temperature", "top_k", "top_p", "min_p", "repetition_penalty"];
        let mut own = Self::named(settings, names)?;
        // There, the penalty is for every token so far.
        own.repeat_window = own.repeat_penalty.filter(|&penalty| penalty != 1.0).map(|_| usize::MAX);
        Ok(match settings.flag("do_sample")? {
            // transformers leaves out of the file whatever is its own default.
            Some(true) => own.or(&Self::default().temperature(1.0).top_k(50).top_p(1.0)),
            Some(false) => own.temperature(0.0),
            None => own,
        })
    }

    pub(super) fn from_gguf(metadata: &Settings) -> Result<Self> {
        let settings = metadata.under("general.sampling");
        let repeat_window = count_or_all(&settings, "penalty_last_n")?;
        Ok(Self { repeat_window, ..Self::named(&settings, ["temp", "top_k", "top_p", "min_p", "penalty_repeat"])? })
    }

    fn named(settings: &Settings, [temperature, top_k, top_p, min_p, repeat_penalty]: [&str; 5]) -> Result<Self> {
        let number = |key| settings.number(key).map(|number| number.map(|number| number as f32));
        let own = Self {
            temperature: number(temperature)?,
            top_k: count_or_all(settings, top_k)?,
            top_p: number(top_p)?,
            min_p: number(min_p)?,
            repeat_penalty: number(repeat_penalty)?,
            ..Self::default()
        };
        own.validate().map_err(|error| settings.invalid(error))?;
        Ok(own)
    }
}

/// Several engines take -1 for no limit.
fn count_or_all(settings: &Settings, key: &str) -> Result<Option<usize>> {
    if settings.get(key).is_some_and(|count| count == -1) { Ok(Some(usize::MAX)) } else { settings.count(key) }
}
