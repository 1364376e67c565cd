//! Spells what comes of a request's jobs, as one object or as a stream of chunks.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};

use axum::Json;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::refusal::Refusal;
use super::worker::Update;
use crate::{BatchEvent, LogProbabilities, Message, StopReason, Token, Tokenizer};

pub(super) struct Manner {
    pub is_chat: bool,
    pub model: String,
    pub tokenizer: Tokenizer,
    pub streams_usage: bool,
    pub most_calls: usize,
}

/// Dropping it, as a client does by leaving, stops its jobs and frees their places.
pub(super) struct Answers {
    manner: Manner,
    id: String,
    created: u64,
    choices: Vec<Choice>,
    /// The choices for each prompt.
    each: usize,
    prompt_tokens: usize,
    reused_tokens: usize,
    updates: UnboundedReceiver<Update>,
    _places: OwnedSemaphorePermit,
}

#[derive(Clone, Default)]
struct Choice {
    tokens: Vec<Token>,
    /// Where each token's text starts, in characters, and where the last one's ends.
    offsets: Vec<usize>,
    calls: usize,
    finish_reason: Option<&'static str>,
}

impl Answers {
    pub fn new(
        manner: Manner,
        [choices, each]: [usize; 2],
        prompt_tokens: usize,
        updates: UnboundedReceiver<Update>,
        places: OwnedSemaphorePermit,
    ) -> Self {
        let id =
            format!("{}-{:016x}", if manner.is_chat { "chatcmpl" } else { "cmpl" }, RandomState::new().hash_one(()));
        let choices = vec![Choice { offsets: vec![0], ..Choice::default() }; choices];
        Self {
            manner,
            id,
            created: super::now(),
            choices,
            each,
            prompt_tokens,
            reused_tokens: 0,
            updates,
            _places: places,
        }
    }

    pub async fn whole(mut self) -> Result<Response, Refusal> {
        while self.goes_on() {
            self.receive().await?;
        }
        let mut whole = self.object((0..self.choices.len()).map(|index| self.choice(index, 0, false)).collect(), false);
        whole["usage"] = self.usage();
        Ok(Json(whole).into_response())
    }

    pub fn streamed(self) -> Response {
        let chunks = stream::unfold(Some(self), async |answers| {
            let mut answers = answers?;
            Some(match answers.chunk().await {
                Ok(Some(chunk)) => (chunk, Some(answers)),
                Ok(None) if answers.manner.streams_usage => {
                    let mut last = answers.object(Vec::new(), true);
                    last["usage"] = answers.usage();
                    (last, None)
                }
                Ok(None) => return None,
                Err(refusal) => (refusal.to_json(), None),
            })
        });
        let lines = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
        Sse::new(lines.map(|line| Ok::<_, Infallible>(Event::default().data(line))))
            .keep_alive(KeepAlive::new())
            .into_response()
    }

    fn goes_on(&self) -> bool {
        self.choices.iter().any(|choice| choice.finish_reason.is_none())
    }

    /// One for each token, and one for the end of each choice.
    async fn chunk(&mut self) -> Result<Option<Value>, Refusal> {
        if !self.goes_on() {
            return Ok(None);
        }
        let (index, first) = self.receive().await?;
        Ok(Some(self.object(vec![self.choice(index, first, true)], true)))
    }

    /// Takes one event. Gives its choice, and the tokens that that had before.
    async fn receive(&mut self) -> Result<(usize, usize), Refusal> {
        let Update { choice: index, event, reused_tokens } = self.updates.recv().await.ok_or_else(Refusal::internal)?;
        let choice = &mut self.choices[index];
        let before = choice.tokens.len();
        match event {
            BatchEvent::Token(mut token) => {
                token.tool_calls.truncate(self.manner.most_calls - choice.calls);
                choice.calls += token.tool_calls.len();
                choice.offsets.push(choice.offsets[before] + token.text.chars().count());
                choice.tokens.push(token);
            }
            BatchEvent::Ended(stop) => {
                self.reused_tokens += if index % self.each == 0 { reused_tokens } else { 0 };
                choice.finish_reason = Some(match stop {
                    StopReason::MaxTokens | StopReason::ContextFull => "length",
                    _ if choice.calls > 0 => "tool_calls",
                    _ => "stop",
                });
            }
            BatchEvent::Failed(error) => return Err(error.into()),
        }
        Ok((index, before))
    }

    fn object(&self, choices: Vec<Value>, is_chunk: bool) -> Value {
        let kind = match (self.manner.is_chat, is_chunk) {
            (true, true) => "chat.completion.chunk",
            (true, false) => "chat.completion",
            (false, _) => "text_completion",
        };
        json!({ "id": self.id, "object": kind, "created": self.created, "model": self.manner.model, "choices": choices })
    }

    fn usage(&self) -> Value {
        let written: usize = self.choices.iter().map(|choice| choice.tokens.len()).sum();
        json!({
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": written,
            "total_tokens": self.prompt_tokens + written,
            "prompt_tokens_details": { "cached_tokens": self.reused_tokens },
        })
    }

    /// With its tokens from the `first` on.
    fn choice(&self, index: usize, first: usize, is_chunk: bool) -> Value {
        let choice = &self.choices[index];
        let tokens = &choice.tokens[first..];
        let mut message = Message::assistant(String::from_iter(tokens.iter().map(|own| own.text.as_str())));
        let logprobs = self.log_probabilities(tokens, &choice.offsets[first..]);
        let mut spelled = json!({ "index": index, "finish_reason": choice.finish_reason, "logprobs": logprobs });
        if !self.manner.is_chat {
            spelled["text"] = message.content.into();
            return spelled;
        }
        message.reasoning = tokens.iter().map(|own| own.reasoning.as_str()).collect();
        message.tool_calls = tokens.iter().flat_map(|own| own.tool_calls.clone()).collect();
        let (mut own, calls) = (message.to_json(), message.tool_calls.len());
        if message.content.is_empty() && (calls > 0 || is_chunk && first > 0) {
            own["content"] = Value::Null;
        }
        if is_chunk {
            (0..calls).for_each(|place| own["tool_calls"][place]["index"] = (choice.calls - calls + place).into());
            // Clients join the texts of a choice's chunks, the role's too.
            own.as_object_mut().filter(|_| first > 0).map(|own| own.shift_remove("role"));
        }
        spelled[if is_chunk { "delta" } else { "message" }] = own;
        spelled
    }

    fn log_probabilities(&self, tokens: &[Token], offsets: &[usize]) -> Value {
        let all = Vec::from_iter(tokens.iter().filter_map(|own| Some((own.id, own.log_probabilities.as_ref()?))));
        let bytes = |token| self.manner.tokenizer.token_bytes(token);
        let text = |token| String::from_utf8_lossy(&bytes(token)).into_owned();
        // JSON has no infinity.
        let number = |own: f32| own.max(-9999.0);
        let entry =
            |&(token, own): &(u32, f32)| json!({ "token": text(token), "logprob": number(own), "bytes": bytes(token) });
        let of_chat = |&(token, all): &(u32, &LogProbabilities)| {
            let mut own = entry(&(token, all.own));
            own["top_logprobs"] = all.likeliest.iter().map(entry).collect();
            own
        };
        // Of two that are spelled alike, the likelier stays.
        let by_text = |all: &LogProbabilities| {
            Value::from_iter(all.likeliest.iter().rev().map(|&(token, own)| (text(token), number(own))))
        };
        match self.manner.is_chat {
            _ if all.is_empty() => Value::Null,
            true => json!({ "content": Vec::from_iter(all.iter().map(of_chat)) }),
            false => json!({
                "tokens": Vec::from_iter(all.iter().map(|own| text(own.0))),
                "token_logprobs": Vec::from_iter(all.iter().map(|own| number(own.1.own))),
                "top_logprobs": Vec::from_iter(all.iter().map(|own| by_text(own.1))),
                "text_offset": offsets[..all.len()],
            }),
        }
    }
}
