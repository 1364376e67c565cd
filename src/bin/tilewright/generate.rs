//! `tilewright generate`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;
use tilewright::{Gpu, Message};

use crate::Result;
use crate::language::{self, Answer, Loading, Sampling};
use crate::model::{Precision, Within};

/// The context that is left for an answer of no stated length, and the least in all.
const ROOM: usize = 2048;
pub const CONTEXT: usize = 4096;

/// What `generate` and `chat` both take.
#[derive(Args)]
pub struct Speaker {
    /// A GGUF file, a folder, or a name on the hub such as HuggingFaceTB/SmolLM2-135M-Instruct
    pub model: PathBuf,
    /// Instructions that come before the conversation
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    #[command(flatten)]
    pub loading: Loading,
    /// With f16, the cache is f16 and prompts are read on tensor cores [default: f16, unless the weights are f32]
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
    #[command(flatten)]
    pub within: Within,
    #[command(flatten, next_help_heading = "Sampling")]
    pub sampling: Sampling,
}

#[derive(Args)]
pub struct Generate {
    /// What to answer, or with --raw, to continue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Skip the chat template
    #[arg(long, conflicts_with = "system")]
    raw: bool,
    /// Print one JSON object at the end, in place of the stream
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    speaker: Speaker,
}

impl Generate {
    pub fn run(self, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
        let Speaker { model, system, loading, precision, within, sampling } = self.speaker;
        let (options, start) = (sampling.options()?, Instant::now());
        let checkpoint = language::checkpoint(&model, &within)?;
        let tokenizer = checkpoint.tokenizer()?;
        let is_plain = !self.raw && system.is_none() && !tokenizer.has_chat_template();
        if is_plain {
            eprintln!("note: the model has no chat template, so it continues the prompt, as with --raw.");
        }
        let prompt = match self.raw || is_plain {
            true => tokenizer.encode(&self.prompt)?,
            false => tokenizer
                .chat(&Vec::from_iter(system.map(Message::system).into_iter().chain([Message::user(self.prompt)])))?,
        };
        let wanted = prompt.len().saturating_add(sampling.max_tokens.unwrap_or(ROOM)).max(CONTEXT);
        let mut model = loading.load(&open()?, &checkpoint, precision, wanted)?;
        language::warm_up(&mut model, &prompt, &options)?;
        let loaded = start.elapsed();

        let answer = match self.json {
            true => Answer::generate(&mut model, &prompt, &options, &mut io::sink())?,
            false => Answer::generate(&mut model, &prompt, &options, out)?,
        };
        let ([prefill, decode], ms) = (answer.rates(), |time: Duration| time.as_secs_f64() * 1e3);
        let document = json!({
            "text": answer.text,
            "tokens": answer.tokens,
            "prompt_tokens": prompt,
            "stop": answer.stop.to_string(),
            "timings": {
                "load_ms": ms(loaded),
                "prefill_ms": ms(answer.prefill),
                "decode_ms": ms(answer.decode),
                "prefill_tokens_per_second": prefill,
                "decode_tokens_per_second": decode,
            },
        });
        if self.json { writeln!(out, "{document}") } else { writeln!(out) }?;
        answer.report(&model);
        Ok(())
    }
}
