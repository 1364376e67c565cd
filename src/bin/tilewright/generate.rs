//! `tilewright generate`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::{Value as Json, json};
use tilewright::{Error, File, GenerateOptions, Message, Token, Tool};

use crate::answer::Answer;
use crate::console::piped_lines;
use crate::devices::Devices;
use crate::language::{self, Speaker};
use crate::{Result, with};

#[derive(Args)]
pub struct Generate {
    /// What to answer, or with --raw, to continue. With -, it is read from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Skip the chat template
    #[arg(long, conflicts_with_all = ["system", "tools", "variables"])]
    raw: bool,
    /// Print one JSON object at the end, in place of the stream
    #[arg(long)]
    json: bool,
    /// With --json, give each token's log-probability, and those of the N likeliest
    #[arg(long, value_name = "N", requires = "json")]
    logprobs: Option<usize>,
    /// A JSON list of the functions that the model may call. Each call is printed as a line of JSON
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    #[command(flatten)]
    speaker: Speaker,
}

impl Generate {
    pub fn run(self, devices: &Devices, out: &mut impl Write) -> Result {
        let (mut chat, Speaker { model, loading, extras, precision, within, sampling, .. }) =
            (self.speaker.beginning(), self.speaker);
        let said = if self.prompt == "-" { piped_lines()?.join("\n") } else { self.prompt };
        let (seed, start) = (sampling.seed.unwrap_or_else(|| fastrand::u32(..).into()), Instant::now());
        let options = with(sampling.options()?.seed(seed), self.logprobs, GenerateOptions::log_probabilities);
        chat.tools = self.tools.as_deref().map(tools).transpose()?.unwrap_or_default();
        let (checkpoint, add_extras) = (language::checkpoint(&model, &within)?, extras.open()?);
        let tokenizer = checkpoint.tokenizer()?;
        let is_plain = !self.raw && chat == Default::default() && !tokenizer.has_chat_template();
        if is_plain {
            note!("note: the model has no chat template, so it continues the prompt, as with --raw.");
        }
        let is_raw = self.raw || is_plain;
        chat.messages.push(Message::user(&said));
        let prompt = if is_raw { tokenizer.encode(&said)? } else { tokenizer.prompt(&chat)? };
        // LongRoPE's factors follow the context, so the long one is only for a prompt that needs it.
        let (context, group) =
            ((prompt.len() >= checkpoint.usual_context()).then(|| checkpoint.context_limit()), devices.open_all()?);
        let (mut model, options) =
            add_extras(&group.gpus()[0], loading.load(&group, &checkpoint, precision, context)?, options)?;
        language::warm_up(&mut model, &prompt, &options)?;
        let (loaded, mut conversation) = (start.elapsed(), model.conversation());

        conversation.chat = chat;
        let generation =
            if is_raw { conversation.generate(&prompt, &options)? } else { conversation.reply(&options)? };
        let answer =
            if self.json { Answer::unseen(generation)? } else { Answer::of(generation, out, &mut io::stderr())? };
        let calls = answer.tokens.iter().flat_map(|token| &token.tool_calls);
        let calls =
            Vec::from_iter(calls.map(|call| json!({ "id": call.id, "name": call.name, "arguments": call.arguments })));
        let joined = |part: fn(&Token) -> &str| String::from_iter(answer.tokens.iter().map(part));
        let ([prefill, decode], ms) = (answer.rates(), |time: Duration| time.as_secs_f64() * 1e3);
        let document = json!({
            "text": joined(|token| &token.text),
            "reasoning": joined(|token| &token.reasoning),
            "tool_calls": calls,
            "tokens": Vec::from_iter(answer.tokens.iter().map(|token| token.id)),
            "logprobs": Vec::from_iter(answer.tokens.iter().filter_map(log_probabilities)),
            "prompt_tokens": prompt,
            "stop_reason": answer.stop.to_string(),
            "seed": seed,
            "timings": {
                "load_ms": ms(loaded),
                "prefill_ms": ms(answer.prefill),
                "decode_ms": ms(answer.decode),
                "prefill_tokens_per_second": prefill,
                "decode_tokens_per_second": decode,
            },
        });
        if self.json {
            writeln!(out, "{document}")?;
        } else {
            let end_of_text = (calls.is_empty() || document["text"] != "").then(String::new);
            end_of_text
                .into_iter()
                .chain(calls.iter().map(Json::to_string))
                .try_for_each(|line| writeln!(out, "{line}"))?;
        }
        answer.report(&model);
        Ok(())
    }
}

fn tools(path: &std::path::Path) -> Result<Vec<Tool>> {
    let all = File::open(path)?.json()?;
    let tools = all.as_array().map_or(std::slice::from_ref(&all), Vec::as_slice).iter().map(Tool::from_json);
    Ok(tools.collect::<tilewright::Result<_>>().map_err(|error| Error::file(path, error))?)
}

fn log_probabilities(token: &Token) -> Option<Json> {
    let own = token.log_probabilities.as_ref()?;
    let likeliest = Vec::from_iter(own.likeliest.iter().map(|(id, number)| json!({ "id": id, "logprob": number })));
    Some(json!({ "logprob": own.own, "likeliest": likeliest }))
}
