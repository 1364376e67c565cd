//! `/v1/chat/completions` and `/v1/completions`: from a request to its jobs.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde_json::Value;
use tokio::sync::mpsc::unbounded_channel;

use super::answers::{Answers, Manner};
use super::refusal::Refusal;
use super::request::Body;
use super::worker::Client;
use super::{Entry, Server, aside};
use crate::{Cancel, Chat, GenerateOptions, Job, LanguageModel};

/// For all of a request's prompts together.
const MOST_CHOICES: usize = 16;

enum Prompt {
    Chat(Chat),
    Text(String),
    Tokens(Vec<u32>),
}

pub(super) async fn chat(State(server): State<Arc<Server>>, body: Body) -> Result<Response, Refusal> {
    body.refuse(&["functions", "function_call", "audio"])?;
    complete(&server, body, true).await
}

pub(super) async fn text(State(server): State<Arc<Server>>, body: Body) -> Result<Response, Refusal> {
    body.refuse(&["echo", "suffix", "best_of"])?;
    complete(&server, body, false).await
}

async fn complete(server: &Server, body: Body, is_chat: bool) -> Result<Response, Refusal> {
    let entry = Entry::find(&server.speakers, "language model", body.get("model")?)?;
    let (each, prompts) = (body.get::<usize>("n")?.unwrap_or(1), if is_chat { Vec::new() } else { prompts(&body)? });
    let choices = each.saturating_mul(prompts.len().max(1));
    if !(1..=MOST_CHOICES).contains(&choices) {
        return Err(Refusal::field("n", format!("a request may have 1 to {MOST_CHOICES} choices in all")));
    }
    let (places, speaker, name) = (entry.take_places(choices)?, Arc::clone(&entry.model), entry.name.clone());
    let is_streamed = body.is_on("stream")?;
    let turn = Arc::clone(&server.preparing).acquire_owned().await;
    let answers = aside(move || {
        let _turn = turn;
        let (loaded, health) = speaker.loaded.get()?;
        let ((model, usual), cancel) = (&*loaded, Cancel::default());
        let (prompts, options) = read(&body, prompts, usual.clone().cancel(&cancel), is_chat)?;
        let seed = body.get::<i64>("seed")?;
        let mut jobs = Vec::new();
        for prompt in &prompts {
            for choice in 0..each {
                let seed = seed.map(|own| (own as u64).wrapping_add(choice as u64));
                jobs.push(
                    prompt
                        .job(model, &seed.into_iter().fold(options.clone(), GenerateOptions::seed))
                        .map_err(|error| Refusal::of_request(error, &body.0))?,
                );
            }
        }
        let manner = Manner {
            is_chat,
            model: name,
            tokenizer: model.tokenizer()?.clone(),
            streams_usage: body.0["stream_options"]["include_usage"] == true,
            most_calls: if body.get("parallel_tool_calls")? == Some(false) { 1 } else { usize::MAX },
        };
        let (prompt_tokens, (updates, received)) =
            (jobs.iter().step_by(each).map(|job| job.prompt().len()).sum(), unbounded_channel());
        for (choice, job) in jobs.into_iter().enumerate() {
            let client = Client { choice, updates: updates.clone(), cancel: cancel.clone(), health: health.clone() };
            speaker.orders.send((job, client)).map_err(|_| Refusal::internal())?;
        }
        Ok(Answers::new(manner, [choices, each], prompt_tokens, received, places))
    });
    if is_streamed { Ok(answers.await?.streamed()) } else { answers.await?.whole().await }
}

/// A text or a list of tokens, or several of either.
fn prompts(body: &Body) -> Result<Vec<Prompt>, Refusal> {
    let texts = body.list("prompt").map(|all| Vec::from_iter(all.into_iter().map(Prompt::Text)));
    let all = texts.or_else(|_| body.list("prompt").map(|all| Vec::from_iter(all.into_iter().map(Prompt::Tokens))));
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Refusal::field("prompt", "it must be a text or token ids, or a list of either"))
}

/// What the two paths ask for in their own ways.
fn read(
    body: &Body,
    prompts: Vec<Prompt>,
    usual: GenerateOptions,
    is_chat: bool,
) -> Result<(Vec<Prompt>, GenerateOptions), Refusal> {
    if !is_chat {
        // That is OpenAI's default here.
        let options = body.get("logprobs")?.into_iter().fold(usual.max_tokens(16), GenerateOptions::log_probabilities);
        return Ok((prompts, body.options(options)?));
    }
    let likeliest = body.get("top_logprobs")?.or(Some(0)).filter(|_| body.0["logprobs"] == Value::Bool(true));
    let (chat, options) =
        body.chat(body.options(likeliest.into_iter().fold(usual, GenerateOptions::log_probabilities))?)?;
    Ok((vec![Prompt::Chat(chat)], options))
}

impl Prompt {
    fn job(&self, model: &LanguageModel, options: &GenerateOptions) -> crate::Result<Job> {
        match self {
            Self::Chat(chat) => model.chat_job(chat, options),
            Self::Text(text) => model.text_job(text, options),
            Self::Tokens(tokens) => model.job(tokens, options),
        }
    }
}
