//! Whisper's tokens: text, then marks and languages, then timestamps.

use std::ops::Range;

use serde_json::Value as Json;

use crate::models::byte_level;
use crate::models::settings::Settings;
use crate::{Error, Repository, Result, Tensor};

/// The models that know only English have fewer tokens.
const FEWEST_IF_MULTILINGUAL: usize = 51_865;
const MOST_TOKENS: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Vocabulary {
    spellings: Vec<String>,
    pub len: usize,
    pub end: u32,
    pub start: u32,
    pub languages: Range<u32>,
    translate: u32,
    transcribe: u32,
    pub no_speech: u32,
    pub first_timestamp: u32,
    /// Added to the logits. It rules out the marks, and the symbols that are not speech.
    pub bias: Tensor,
}

impl Vocabulary {
    pub fn read(repository: &mut Repository, config: &Settings) -> Result<Self> {
        let len = config.size("vocab_size", None, MOST_TOKENS)?;
        let spellings = spellings(repository, len)?;
        let find = |name: &str| {
            let id = spellings.iter().position(|own| *own == format!("<|{name}|>"));
            id.map(|id| id as u32).ok_or_else(|| config.invalid(format!("its vocabulary has no <|{name}|>")))
        };
        let (end, start, translate) = (find("endoftext")?, find("startoftranscript")?, find("translate")?);
        let (transcribe, last_mark) = (find("transcribe")?, find("notimestamps")?);
        if !(0 < end && end < start && start + 1 < translate && translate < last_mark && last_mark + 2 < len as u32) {
            return Err(config.invalid("its vocabulary is not in Whisper's order"));
        }
        let generation = repository.optional_json("generation_config.json")?;
        let suppressed = Settings::new(config.path, generation.as_object()).numbers("suppress_tokens")?;
        let suppressed = suppressed.or(config.numbers("suppress_tokens")?).unwrap_or_default();
        let mut bias = vec![0.0_f32; len];
        let symbols = suppressed.into_iter().filter(|id| (0.0..f64::from(end)).contains(id)).map(|id| id as u32);
        symbols.chain(end + 1..=last_mark).for_each(|id| bias[id as usize] = -1e30);
        let (languages, bias) = (start + 1..translate, Tensor::new([len], bias)?);
        let (no_speech, first_timestamp) = (last_mark - 1, last_mark + 1);
        Ok(Self { spellings, len, end, start, languages, translate, transcribe, no_speech, first_timestamp, bias })
    }

    fn is_multilingual(&self) -> bool {
        self.len >= FEWEST_IF_MULTILINGUAL
    }

    /// Such as `en`.
    pub fn code(&self, language: u32) -> &str {
        self.spellings[language as usize].trim_matches(['<', '|', '>'])
    }

    /// The token of the language that is `given`, or of the only one.
    pub fn language(&self, given: Option<&str>) -> Result<Option<u32>> {
        let Some(given) = given.or((!self.is_multilingual()).then_some("en")) else { return Ok(None) };
        let code = given.split(['-', '_']).next().unwrap_or_default().to_lowercase();
        let known = self.languages.clone().filter(|&own| self.is_multilingual() || self.code(own) == "en");
        known.clone().find(|&own| self.code(own) == code).map(Some).ok_or_else(|| {
            let codes = Vec::from_iter(known.map(|own| self.code(own))).join(" ");
            Error::input("language", format!("the model does not know {given:?}. Its codes are: {codes}"))
        })
    }

    pub fn prompt(&self, language: u32, translates: bool) -> Vec<u32> {
        match self.is_multilingual() {
            true => vec![self.start, language, if translates { self.translate } else { self.transcribe }],
            false => vec![self.start],
        }
    }

    /// Without marks and timestamps.
    pub fn text(&self, tokens: &[u32]) -> String {
        let spelled =
            tokens.iter().filter(|&&own| own < self.end).flat_map(|&own| self.spellings[own as usize].chars());
        String::from_utf8_lossy(&Vec::from_iter(spelled.filter_map(byte_level::byte_of))).into()
    }
}

/// From `tokenizer.json`, or else from the older files.
fn spellings(repository: &mut Repository, len: usize) -> Result<Vec<String>> {
    let mut whole = repository.optional_json("tokenizer.json")?;
    let (plain, added) = match whole.is_object() {
        true => {
            let added = whole["added_tokens"].as_array().into_iter().flatten();
            let added = added.filter_map(|own| Some((own["content"].as_str()?, own["id"].clone()))).collect();
            (whole.pointer_mut("/model/vocab").map(Json::take).unwrap_or_default(), added)
        }
        false => (repository.open("vocab.json")?.json()?, repository.optional_json("added_tokens.json")?),
    };
    let mut spellings = vec![String::new(); len];
    for (spelling, id) in [&plain, &added].into_iter().filter_map(Json::as_object).flatten() {
        if let Some(id) = id.as_u64().filter(|&id| id < len as u64) {
            spellings[id as usize].clone_from(spelling);
        }
    }
    Ok(spellings)
}
