//! Times a language model's prefill and decode.

use std::io::Write;
use std::path::Path;

use indicatif::HumanBytes;
use tilewright::{GenerateOptions, Gpu, LanguageModel};

use super::host::{floats, relative_error, typical_error};
use super::timing::{Clock, median};
use super::{Report, batch, to_four_digits};
use crate::Result;
use crate::answer::Answer;
use crate::language;
use crate::model::Precision;
use crate::subject::EitherKind;

const PREFILL: usize = 512;
const DECODE: usize = 128;
/// The most that any logit of a prefill may differ from a decode's, over their root mean square. One of them rounds to f16.
const TOLERANCE: f64 = 2e-2;
/// The same where it rounds to 8 bits, whose steps are some 16 times as large.
const BYTE_TOLERANCE: f64 = 0.2;
/// For a mixture of experts, the most for the root mean square of the differences. Rounding tips a router's near ties, which
/// moves all of a token's logits a little.
const MIXTURE_TOLERANCE: f64 = 0.1;

pub(super) fn run(
    report: &Report<'_>,
    path: &Path,
    EitherKind { running, within, loading, .. }: &EitherKind,
    [depth, parallel]: [Option<usize>; 2],
    out: &mut impl Write,
) -> Result {
    let checkpoint = language::checkpoint(path, within)?;
    let context = depth.map_or(PREFILL + 1, |depth| depth + DECODE) + parallel.map_or(0, |_| batch::SPARE_TOKENS);
    let mut model = loading.load(report.group, &checkpoint, running.precision, Some(context))?;
    // Every prompt must leave room for the token after it.
    let prefill = depth.unwrap_or(PREFILL.min(model.context() - 1));
    if prefill >= model.context() {
        return Err(format!("a depth of {prefill} leaves no room in the context of {}", model.context()).into());
    }
    let (prompt, start) = (language::random_text(&checkpoint, prefill)?, depth.unwrap_or(1).min(prefill));
    let decode = DECODE.min(model.context() - start);
    let greedy =
        |tokens| GenerateOptions::default().temperature(0.0).repeat_penalty(1.0).end_tokens([]).max_tokens(tokens);
    let (plan, gpus) = (language::warm_up(&mut model, &prompt[..start], &greedy(1))?, report.group.gpus());
    let dispatches = (gpus.len() == 1).then(|| plan.dispatch_count());
    let rounds = |gpu: &Gpu| {
        ["integer-dots", "cooperative-matrix"].map(|own| gpu.adapter().features.contains(&own)) == [true, false]
    };
    let may_round = loading.packs(&checkpoint) && gpus.iter().any(rounds) && running.precision != Some(Precision::F32);
    match checkpoint.experts() {
        Some(_) => check(&mut model, &prompt, typical_error, MIXTURE_TOLERANCE),
        None => check(&mut model, &prompt, relative_error, if may_round { BYTE_TOLERANCE } else { TOLERANCE }),
    }?;

    let mut rate = |prompt: &[u32], tokens: usize, counted: usize, is_cached: bool| {
        let seconds = median(|| {
            if !is_cached {
                model.clear_cache();
            }
            let answer = Answer::unseen(model.generate(prompt, &greedy(tokens))?)?;
            Ok((answer.prefill + answer.decode).as_secs_f64())
        });
        seconds.map(|seconds| counted as f64 / seconds)
    };
    let rates = match parallel {
        None => vec![
            ("prefill".to_owned(), prefill, rate(&prompt, 1, prefill, false)?),
            ("decode".to_owned(), decode, rate(&prompt[..start], decode, decode, true)?),
        ],
        Some(count) => {
            let tolerance = if checkpoint.experts().is_some() || may_round { BYTE_TOLERANCE } else { TOLERANCE };
            vec![(format!("{count} decodes"), decode, batch::rate(&mut model, [count, start, decode], tolerance)?)]
        }
    };
    let peaks = Vec::from_iter(gpus.iter().map(|gpu| gpu.usage().peak_bytes));
    if report.json {
        for (part, tokens, rate) in rates {
            let at = depth.map(|depth| format!(" at {depth}")).unwrap_or_default();
            let work = format!("{} {part}{at}", path.file_stem().unwrap_or_default().display());
            let mut line = report.line(&work, rate, "tok/s", Clock::Host);
            (line["tokens"], line["dispatches_per_token"], line["peak_bytes"]) =
                (tokens.into(), dispatches.into(), peaks.iter().max().copied().into());
            writeln!(out, "{line}")?;
        }
        return Ok(());
    }
    let adapters = Vec::from_iter(gpus.iter().map(|gpu| gpu.adapter().to_string()));
    writeln!(out, "{}, on {}", path.display(), adapters.join(" and "))?;
    for (part, tokens, rate) in rates {
        writeln!(out, "  {:<21}{} tokens/s", format!("{part} of {tokens}"), to_four_digits(rate))?;
    }
    dispatches.iter().try_for_each(|count| writeln!(out, "  dispatches a token   {count}"))?;
    let peaks = Vec::from_iter(peaks.iter().map(|&bytes| HumanBytes(bytes).to_string()));
    Ok(writeln!(out, "  peak device memory   {}", peaks.join(", "))?)
}

/// A prefill and a decode share no matmul or attention kernel, so each checks the other.
fn check(model: &mut LanguageModel, prompt: &[u32], measure: fn(&[f64], &[f64]) -> f64, tolerance: f64) -> Result {
    let mut logits = |text: &[u32], last| floats(&model.logits(text, last)?);
    let count = prompt.len().min(8);
    let (first, at_once) = (prompt.len() - count, logits(prompt, count)?);
    let one_by_one: Vec<Vec<f64>> = (1..=count).map(|len| logits(&prompt[..first + len], 1)).collect::<Result<_>>()?;
    match measure(&at_once, &one_by_one.concat()) {
        error if error <= tolerance => Ok(()),
        error => Err(format!(
            "prefill and decode disagree: their logits differ by {error:.1e}, and the limit is {tolerance:.0e}"
        )
        .into()),
    }
}
