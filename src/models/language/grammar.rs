//! Structured output. llguidance says which tokens a grammar allows next.

use std::fmt::Display;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value as Json, json};

use crate::models::chat::Tool;
use crate::models::tokenizer::Tokenizer;
use crate::{Error, Result};

/// In bytes.
const LONGEST: usize = 256 << 10;
/// With no bound, a weak model may write white space for ever.
const JSON_SPACE: &str = r" |\n[ \t]{0,20}";

/// The texts that an answer may be: see [`GenerateOptions::grammar`](crate::GenerateOptions::grammar).
///
/// Each may have up to 256 KiB. One that is not valid is refused when a generation starts.
#[derive(Clone, Debug)]
pub struct Grammar(Arc<Source>);

#[derive(Debug)]
enum Source {
    Schema(Json),
    Regex(String),
    Lark(String),
}

impl Grammar {
    /// JSON that fits a schema. A keyword that cannot be enforced is refused, and so is a `$ref` to another document.
    ///
    /// It may be wrapped as in OpenAI's `response_format`.
    pub fn json_schema(mut schema: Json) -> Self {
        // Neither is a keyword, so the wrapper itself would allow any JSON.
        for key in ["json_schema", "schema"] {
            if schema[key].is_object() && (schema["type"].is_null() || schema["type"] == "json_schema") {
                schema = schema[key].take();
            }
        }
        Self(Arc::new(Source::Schema(schema)))
    }

    /// What matches a regular expression as a whole, in the syntax of the `regex` crate.
    pub fn regex(pattern: impl Into<String>) -> Self {
        Self(Arc::new(Source::Regex(pattern.into())))
    }

    /// A context-free grammar, in llguidance's dialect of Lark.
    pub fn lark(grammar: impl Into<String>) -> Self {
        Self(Arc::new(Source::Lark(grammar.into())))
    }

    /// A call of one of `tools` in JSON, or of that with this name.
    pub(super) fn of_call(tools: &[Tool], name: Option<&str>) -> Result<Self> {
        let call = |tool: &Tool| {
            // Each schema is a grammar of its own, so that its references hold.
            let mut arguments = json!({ "type": "object", "additionalProperties": false });
            tool.parameters().as_object().into_iter().flatten().for_each(|(key, own)| arguments[key] = own.clone());
            let start = Json::from(format!("{{\"name\": {}, \"arguments\": ", Json::from(tool.name())));
            format!("{start} %json {} \"}}\"", spaced(arguments))
        };
        let calls = Vec::from_iter(tools.iter().filter(|tool| name.is_none_or(|name| tool.name() == name)).map(call));
        match (calls.is_empty(), name) {
            (false, _) => Ok(Self::lark(format!("start: {}", calls.join("\n    | ")))),
            (true, Some(name)) => {
                Err(Error::input("tools", format!("a call of {name:?} is required, but none has that name")))
            }
            (true, None) => Err(Error::input("tools", "a call is required, but there are none")),
        }
    }
}

fn spaced(mut schema: Json) -> Json {
    if schema.is_object() && schema.get("x-guidance").is_none() {
        schema["x-guidance"] = json!({ "whitespace_pattern": JSON_SPACE });
    }
    schema
}

fn refusal(reason: impl Display) -> Error {
    Error::input("grammar", format!("{:.600}", reason.to_string().trim()))
}

/// A model's tokens, in a trie. One more follows them, which stands for all that end a text.
pub(super) struct Vocabulary(ParserFactory);

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, len: usize) -> Result<Self> {
        let special = |spelling: &str| [&[TokTrie::SPECIAL_TOKEN_MARKER], spelling.as_bytes()].concat();
        let word = |token| tokenizer.special(token).map_or_else(|| tokenizer.token_bytes(token), special);
        let words = Vec::from_iter((0..len as u32).map(word).chain([special("<end of the grammar>")]));
        let trie = TokTrie::from(&TokRxInfo::new(len as u32 + 1, len as u32), &words);
        let mut factory =
            ParserFactory::new_simple(&(Arc::new(ApproximateTokEnv::new(trie)) as TokEnv)).map_err(refusal)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    pub fn start(&self, Grammar(source): &Grammar) -> Result<Progress> {
        let (len, grammar) = match &**source {
            Source::Schema(schema) => {
                (schema.to_string().len(), TopLevelGrammar::from_json_schema(spaced(schema.clone())))
            }
            Source::Regex(pattern) => (pattern.len(), TopLevelGrammar::from_regex(pattern)),
            Source::Lark(text) => (text.len(), TopLevelGrammar::from_lark(text.clone())),
        };
        if len > LONGEST {
            return Err(refusal(format!("its {len} bytes are past the limit of {LONGEST}")));
        }
        let is_gbnf = matches!(&**source, Source::Lark(text) if text.contains("::="));
        let advice = if is_gbnf { "it must be in Lark, not in GBNF: " } else { "" };
        let matcher =
            Matcher::new(Ok(self.0.create_parser(grammar).map_err(|own| refusal(format!("{advice}{own}")))?));
        let mut progress = Progress { matcher, end: self.0.tok_env().tok_trie().eos_token() };
        progress.mask(&[]).map(|_| progress)
    }
}

/// How far a text has come in its grammar.
#[derive(Clone)]
pub(super) struct Progress {
    matcher: Matcher,
    end: u32,
}

impl Progress {
    /// A bit for each token that may come next.
    pub fn mask(&mut self, end_tokens: &[u32]) -> Result<Vec<u32>> {
        let mut mask = self.matcher.compute_mask_or_eos().map_err(refusal)?;
        let may_end = mask.is_allowed(self.end);
        end_tokens.iter().filter(|&&token| token < self.end).for_each(|&token| mask.set(token as usize, may_end));
        Ok(mask.as_slice().to_vec())
    }

    /// Gives whether nothing can follow the token.
    pub fn push(&mut self, token: u32) -> Result<bool> {
        self.matcher.consume_token(token).map_err(refusal)?;
        Ok(self.matcher.is_stopped())
    }
}

pub(super) fn allows(mask: &[u32], token: u32) -> bool {
    mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}

pub(super) fn set(mask: &mut [u32], token: u32, is_allowed: bool) {
    if let Some(word) = mask.get_mut(token as usize / 32) {
        *word = *word & !(1 << (token % 32)) | u32::from(is_allowed) << (token % 32);
    }
}
