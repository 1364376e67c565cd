//! Times a language model's prefill and decode.

use std::io::{self, Write};
use std::path::Path;

use indicatif::HumanBytes;
use tilewright::{GenerateOptions, LanguageModel};

use super::host::{floats, relative_error};
use super::timing::{Clock, median};
use super::{Report, to_four_digits};
use crate::Result;
use crate::language::{self, Answer, Loading};
use crate::model::{Precision, Within};

const PREFILL: usize = 512;
const DECODE: usize = 128;
/// The most that a prefill's logits may differ from a decode's, by their norm. One of them rounds to f16.
const TOLERANCE: f64 = 2e-2;

pub(super) fn run(
    report: &Report<'_>,
    path: &Path,
    within: &Within,
    loading: &Loading,
    precision: Option<Precision>,
    out: &mut impl Write,
) -> Result {
    let checkpoint = language::checkpoint(path, within)?;
    let mut model = loading.load(report.gpu, &checkpoint, precision, Some(PREFILL + 1))?;
    // Every prompt must leave room for the token after it.
    let (prefill, decode) = (PREFILL.min(model.context() - 1), DECODE.min(model.context() - 1));
    let mut rng = fastrand::Rng::with_seed(0);
    let prompt: Vec<u32> = (0..prefill).map(|_| rng.u32(..checkpoint.vocabulary_len() as u32)).collect();
    let greedy =
        |tokens| GenerateOptions::default().temperature(0.0).repeat_penalty(1.0).end_tokens([]).max_tokens(tokens);
    let dispatches = language::warm_up(&mut model, &prompt[..prefill.min(1)], &greedy(1))?.dispatch_count();
    check(&mut model, &prompt)?;

    let mut rate = |prompt: &[u32], tokens: usize, counted: usize| {
        let seconds = median(|| {
            model.clear_cache();
            let answer = Answer::generate(&mut model, prompt, &greedy(tokens), &mut io::sink())?;
            Ok((answer.prefill + answer.decode).as_secs_f64())
        });
        seconds.map(|seconds| counted as f64 / seconds)
    };
    let rates =
        [("prefill", prefill, rate(&prompt, 1, prefill)?), ("decode", decode, rate(&prompt[..1], decode, decode)?)];
    let peak = report.gpu.usage().peak_bytes;
    if report.json {
        for (part, tokens, rate) in rates {
            let work = format!("{} {part}", path.file_stem().unwrap_or_default().display());
            let mut line = report.line(&work, rate, "tok/s", Clock::Host);
            (line["tokens"], line["dispatches_per_token"], line["peak_bytes"]) =
                (tokens.into(), dispatches.into(), peak.into());
            writeln!(out, "{line}")?;
        }
        return Ok(());
    }
    writeln!(out, "{}, on {}", path.display(), report.gpu.adapter())?;
    for (part, tokens, rate) in rates {
        writeln!(out, "  {:<21}{} tokens/s", format!("{part} of {tokens}"), to_four_digits(rate))?;
    }
    writeln!(out, "  dispatches a token   {dispatches}")?;
    Ok(writeln!(out, "  peak device memory   {}", HumanBytes(peak))?)
}

/// A prefill and a decode share no matmul or attention kernel, so each checks the other.
fn check(model: &mut LanguageModel, prompt: &[u32]) -> Result {
    let mut logits = |text: &[u32], last| floats(&model.logits(text, last)?);
    let count = prompt.len().min(8);
    let (first, at_once) = (prompt.len() - count, logits(prompt, count)?);
    let one_by_one: Vec<Vec<f64>> = (1..=count).map(|len| logits(&prompt[..first + len], 1)).collect::<Result<_>>()?;
    match relative_error(&at_once, &one_by_one.concat()) {
        error if error <= TOLERANCE => Ok(()),
        error => Err(format!(
            "prefill and decode disagree: their logits differ by {error:.1e}, and the limit is {TOLERANCE:.0e}"
        )
        .into()),
    }
}
