//! Text to tokens and back.

mod chat;
mod gguf;
mod stream;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use chat::Message;
use serde_json::{Value as Json, json};
pub(super) use stream::Stream;

use self::chat::Template;
use crate::error::{Error, Result};
use crate::formats;
use crate::repository::Repository;

/// The special tokens that end a turn. GGUF files do not always list them.
const USUAL_ENDS: [&str; 9] = [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|endoftext|>",
    "<|end|>",
    "<end_of_turn>",
    "<EOT>",
    "<｜end▁of▁sentence｜>",
];

/// A model's tokenizer, with its chat template.
///
/// As in transformers, the spelling of a special token, such as `<|im_end|>`, gives that token.
#[derive(Clone)]
pub struct Tokenizer(Arc<Parts>);

struct Parts {
    path: PathBuf,
    vocabulary: tokenizers::Tokenizer,
    template: Option<Template>,
    /// The spellings of the tokens that begin and end a text.
    marks: [Option<String>; 2],
    /// A token that every text starts with, where `vocabulary` does not add it.
    first: Option<u32>,
}

impl Tokenizer {
    /// Reads any model's `tokenizer.json`, with its settings and chat template.
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        let model = repository.optional_json("config.json")?;
        let (file, config) = (repository.open("tokenizer.json")?, repository.optional_json("tokenizer_config.json")?);
        let (mut description, path) = (file.json()?, file.path.clone());
        // transformers mends such a file, which would put a space after each special token.
        let is_llama = config["tokenizer_class"].as_str().is_some_and(|class| class.starts_with("LlamaTokenizer"));
        if is_llama && config["legacy"] == false && description["normalizer"]["normalizers"][0]["type"] == "Prepend" {
            description["normalizer"].take();
            description["pre_tokenizer"] =
                json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false });
        }
        let mut vocabulary = formats::tokenizer(&description).map_err(|reason| file.error(reason))?;
        vocabulary.with_padding(None).with_truncation(None).map_err(|error| file.error(error))?;
        let template = match (repository.optional_file("chat_template.jinja")?, &config["chat_template"]) {
            (Some(file), _) => Some(Template { path: file.path.clone(), source: file.refuse_stand_in()?.text()? }),
            (None, listed) => {
                let default = listed.as_array().and_then(|all| all.iter().find(|own| own["name"] == "default"));
                let source = default.map_or(listed, |own| &own["template"]).as_str();
                source.map(|source| Template {
                    source: source.into(),
                    path: path.with_file_name("tokenizer_config.json"),
                })
            }
        };
        let spelling = |token: &Json| token.as_str().or(token["content"].as_str()).map(str::to_owned);
        let mut marks = [None, None];
        for (mark, key) in marks.iter_mut().zip(["bos_token", "eos_token"]) {
            let id = model[format!("{key}_id")].as_u64().and_then(|id| u32::try_from(id).ok());
            *mark = match config.get(key) {
                Some(token) => spelling(token),
                None => spelling(&repository.optional_json("special_tokens_map.json")?[key])
                    .or_else(|| vocabulary.id_to_token(id?)),
            };
        }
        let template = template.filter(|template| !template.source.trim().is_empty());
        Ok(Self(Arc::new(Parts { path, vocabulary, template, marks, first: None })))
    }

    /// The tokens of a plain text, with any that the model wants before it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, true)
    }

    /// The tokens of a conversation in the model's chat template, up to where its answer starts.
    pub fn chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let lacking = || Error::file(&self.0.path, "the model has no chat template, so it can only continue a text");
        let template = self.0.template.as_ref().ok_or_else(lacking)?;
        self.tokens(&template.render(messages, &self.0.marks)?, false)
    }

    /// Whether [`chat`](Self::chat) can be used. A base model has no template.
    pub fn has_chat_template(&self) -> bool {
        self.0.template.is_some()
    }

    /// The text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.vocabulary.decode(tokens, true).map_err(|error| Error::file(&self.0.path, error))
    }

    fn tokens(&self, text: &str, adds_marks: bool) -> Result<Vec<u32>> {
        let refused = |error| Error::input("text", format!("the tokenizer refuses it: {error}"));
        let encoding = self.0.vocabulary.encode_fast(text, adds_marks).map_err(refused)?;
        let first = self.0.first.filter(|first| encoding.get_ids().first() != Some(first));
        Ok([first.as_slice(), encoding.get_ids()].concat())
    }

    pub(super) fn end_token(&self) -> Option<u32> {
        self.0.vocabulary.token_to_id(self.0.marks[1].as_ref()?)
    }

    pub(super) fn usual_end_tokens(&self) -> impl Iterator<Item = u32> {
        USUAL_ENDS.into_iter().filter_map(|token| self.0.vocabulary.token_to_id(token)).chain(self.end_token())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({})", self.0.path.display())
    }
}
