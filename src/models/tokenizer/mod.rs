//! Text to tokens and back.

mod bytes;
mod control;
mod gguf;
mod jinja;
mod stream;
mod template;
mod transformers;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use gguf::end_tokens as gguf_end_tokens;
use serde_json::{Value as Json, json};
pub(super) use stream::Stream;

use self::control::ControlTokens;
use self::template::Template;
use super::chat::{Chat, Message, ReplyParser, Tool};
use crate::{Error, Result};

/// A model's tokenizer, with its chat template.
#[derive(Clone)]
pub struct Tokenizer {
    parts: Arc<Parts>,
    control: Arc<ControlTokens>,
    is_byte_level: bool,
}

/// A token, and where it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenSpan {
    /// The token.
    pub id: u32,
    /// What an encoder takes as its `token_type_ids`.
    pub type_id: u32,
    /// 0 for the first text and 1 for the second. A mark that the tokenizer adds has none.
    pub text: Option<usize>,
    /// Its place in that text. Tokens that share a character each have all of it.
    pub bytes: Range<usize>,
}

struct Parts {
    path: PathBuf,
    vocabulary: tokenizers::Tokenizer,
    /// The added tokens of a byte-level vocabulary. They are plain text, which its decoder would take for bytes.
    plain: HashMap<u32, String>,
    template: Option<Template>,
    /// The spellings of `bos_token`, `eos_token` and their kin.
    named_tokens: BTreeMap<String, String>,
    /// A token that every text starts with, where `vocabulary` does not add it.
    first: Option<u32>,
}

impl Tokenizer {
    fn new(parts: Parts) -> Result<Self> {
        let control = ControlTokens::of(&parts).map_err(|error| Error::file(&parts.path, error))?;
        let is_byte_level = json!(parts.vocabulary.get_decoder()).to_string().contains("ByteLevel");
        Ok(Self { parts: Arc::new(parts), control: Arc::new(control), is_byte_level })
    }

    /// The tokens of a text, with any that the model wants before it. As in transformers, the spelling of a special
    /// token, such as `<|im_end|>`, gives that token.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.with_first(self.parts.vocabulary.encode_fast(text, true).map(|encoding| encoding.get_ids().to_vec()))
    }

    /// The tokens of a text, or of a pair of them, each with where it comes from. A pair is joined as the model's
    /// `tokenizer.json` says.
    pub fn encode_with_offsets(&self, text: &str, second: Option<&str>) -> Result<Vec<TokenSpan>> {
        let vocabulary = &self.parts.vocabulary;
        let encoded =
            second.map_or_else(|| vocabulary.encode(text, true), |second| vocabulary.encode((text, second), true));
        let (all, ids) =
            (encoded.as_ref().ok().cloned().unwrap_or_default(), encoded.map(|own| own.get_ids().to_vec()));
        let (ids, sources) = (self.with_first(ids)?, all.get_sequence_ids());
        let added = ids.len() - all.len();
        let span = |(place, id): (usize, u32)| match place.checked_sub(added) {
            Some(own) => {
                let (start, end) = all.get_offsets()[own];
                let text = sources[own].filter(|_| all.get_special_tokens_mask()[own] == 0);
                TokenSpan { id, type_id: all.get_type_ids()[own], text, bytes: start..end }
            }
            None => TokenSpan { id, type_id: 0, text: None, bytes: 0..0 },
        };
        Ok(ids.into_iter().enumerate().map(span).collect())
    }

    /// The tokens of a conversation in the model's chat template, up to where its answer starts.
    ///
    /// Only the template gives special tokens. A message that spells one is read as plain text.
    pub fn chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        self.prompt(&Chat::new(messages))
    }

    /// The same, for a chat that may have tools and variables. Their texts give no special tokens either.
    pub fn prompt(&self, chat: &Chat) -> Result<Vec<u32>> {
        self.prompt_within(chat, usize::MAX)
    }

    /// The same, but one that is far past a `context` is refused early.
    pub(super) fn prompt_within(&self, chat: &Chat, context: usize) -> Result<Vec<u32>> {
        let Parts { path, vocabulary, template, named_tokens, .. } = &*self.parts;
        let lacking = || Error::file(path, "the model has no chat template, so it can only continue a text");
        let template = template.as_ref().ok_or_else(lacking)?;
        let render = |variables: &Json| template.render(variables, named_tokens);
        let variables = template.variables(chat);
        let plain = render(&variables)?;
        self.check_length(&plain, context)?;
        let toolless = || render(&template.variables(&Chat { tools: Vec::new(), ..chat.clone() })).ok();
        if !chat.tools.is_empty() && toolless().as_ref() == Some(&plain) {
            return Err(Error::input("tools", "this model's chat template has no place for them"));
        }
        let text = self.control.guard(vocabulary, &variables, plain, render)?;
        self.with_first(self.control.encode(vocabulary, &text))
    }

    /// Tokenizing megabytes takes seconds, and hundreds of times their memory. So a long text is first counted in slices,
    /// only until it is sure to be past the `context`.
    pub(super) fn check_length(&self, text: &str, context: usize) -> Result<()> {
        const SLICE: usize = 32 << 10;
        /// More than a cut adds.
        const SLACK: usize = 64;
        let (mut rest, mut tokens) = (text, 0);
        while text.len() / 4 > context && tokens <= context && rest.len() > SLICE {
            let slice;
            (slice, rest) = rest.split_at(rest.floor_char_boundary(SLICE));
            tokens += self.encode(slice)?.len().saturating_sub(SLACK);
        }
        match tokens > context {
            true => Err(Error::input("prompt", format!("it is past the context of {context} tokens"))),
            false => Ok(()),
        }
    }

    /// Whether [`chat`](Self::chat) can be used. A base model has no template.
    pub fn has_chat_template(&self) -> bool {
        self.parts.template.is_some()
    }

    /// The text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        let Parts { path, vocabulary, plain, .. } = &*self.parts;
        let text = |run: &[u32]| match plain.get(&run[0]) {
            Some(text) => Ok(text.clone()),
            None => vocabulary.decode(run, true).map_err(|error| Error::file(path, error)),
        };
        tokens.chunk_by(|a, b| !plain.contains_key(a) && !plain.contains_key(b)).map(text).collect()
    }

    fn with_first(&self, tokens: tokenizers::Result<Vec<u32>>) -> Result<Vec<u32>> {
        let tokens = tokens.map_err(|error| Error::input("text", format!("the tokenizer refuses it: {error}")))?;
        let first = self.parts.first.filter(|first| tokens.first() != Some(first));
        Ok([first.as_slice(), &tokens].concat())
    }

    /// Its vocabulary, and the token that is to be put before what that gives.
    #[cfg(feature = "text")]
    pub(super) fn parts(&self) -> (&tokenizers::Tokenizer, Option<u32>) {
        (&self.parts.vocabulary, self.parts.first)
    }

    /// The token that is spelled so, if one is.
    pub(super) fn token(&self, spelling: &str) -> Option<u32> {
        self.parts.vocabulary.token_to_id(spelling)
    }

    /// How a special token is spelled.
    pub(super) fn special(&self, token: u32) -> Option<&str> {
        let added = self.parts.vocabulary.get_added_vocabulary().get_added_tokens_decoder().get(&token);
        added.filter(|own| own.special).map(|own| own.content.as_str())
    }

    pub(super) fn template_source(&self) -> &str {
        self.parts.template.as_ref().map_or("", |own| &own.source)
    }

    /// For the reply that follows a chat's `prompt`.
    pub(super) fn reply_parser(&self, prompt: &[u32], tools: &[Tool]) -> ReplyParser {
        /// More than any marker has.
        const TOKENS: usize = 16;
        let spelled = |&token: &u32| self.special(token).map_or_else(|| self.token_bytes(token), Vec::from);
        let end = Vec::from_iter(prompt[prompt.len().saturating_sub(TOKENS)..].iter().flat_map(spelled));
        ReplyParser::new(
            |marker| self.template_source().contains(marker) || self.token(marker).is_some(),
            &String::from_utf8_lossy(&end),
            tools,
        )
    }

    pub(super) fn end_token(&self) -> Option<u32> {
        self.parts.vocabulary.token_to_id(self.parts.named_tokens.get("eos_token")?)
    }
}

/// `strips_space` is whether a space was put before the text.
fn sentencepiece_decoder(strips_space: bool) -> Json {
    let mut steps = vec![
        json!({ "type": "Replace", "pattern": { "String": "▁" }, "content": " " }),
        json!({ "type": "ByteFallback" }),
        json!({ "type": "Fuse" }),
    ];
    steps.extend(strips_space.then(|| json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 })));
    json!({ "type": "Sequence", "decoders": steps })
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({})", self.parts.path.display())
    }
}
