//! `tilewright generate`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;
use tilewright::{Gpu, Message};

use crate::Result;
use crate::console::piped_lines;
use crate::language::{self, Answer, Speaker};

#[derive(Args)]
pub struct Generate {
    /// What to answer, or with --raw, to continue. With -, it is read from stdin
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
        let said = if self.prompt == "-" { piped_lines()?.join("\n") } else { self.prompt };
        let seed = sampling.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let (options, start) = (sampling.options().seed(seed), Instant::now());
        let checkpoint = language::checkpoint(&model, &within)?;
        let tokenizer = checkpoint.tokenizer()?;
        let is_plain = !self.raw && system.is_none() && !tokenizer.has_chat_template();
        if is_plain {
            note!("note: the model has no chat template, so it continues the prompt, as with --raw.");
        }
        let prompt = match self.raw || is_plain {
            true => tokenizer.encode(&said)?,
            false => {
                tokenizer.chat(&Vec::from_iter(system.map(Message::system).into_iter().chain([Message::user(said)])))?
            }
        };
        // LongRoPE's factors follow the context, so the long one is only for a prompt that needs it.
        let context = (prompt.len() >= checkpoint.usual_context()).then(|| checkpoint.context_limit());
        let mut model = loading.load(&open()?, &checkpoint, precision, context)?;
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
        if self.json { writeln!(out, "{document}") } else { writeln!(out) }?;
        answer.report(&model, &checkpoint);
        Ok(())
    }
}
