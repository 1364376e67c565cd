//! Times several conversations that decode at once.

use std::time::Instant;

use tilewright::{Batch, BatchEvent, GenerateOptions, LanguageModel, Token};

use crate::Result;

pub(super) const MOST_MEMBERS: usize = 64;
/// Those that join first decode while the others' prompts are read.
pub(super) const SPARE_TOKENS: usize = 4 * MOST_MEMBERS;

/// The tokens a second of all together, over `steps` tokens of each of `count` conversations that have `depth` tokens before.
pub(super) fn rate(model: &mut LanguageModel, [count, depth, steps]: [usize; 3], tolerance: f64) -> Result<f64> {
    let (vocabulary, mut rng) = (model.checkpoint().vocabulary_len() as u32, fastrand::Rng::with_seed(0));
    let prompts = Vec::from_iter((0..count).map(|_| Vec::from_iter((0..depth).map(|_| rng.u32(..vocabulary)))));
    let greedy = GenerateOptions::default().temperature(0.0).repeat_penalty(1.0).end_tokens([]);
    let (answers, _) = decode(model, &prompts, &greedy.clone().log_probabilities(0), 2)?;
    for member in [0, count - 1] {
        check(model, &prompts[member], &answers[member], tolerance)?;
    }
    let mut seconds = (0..4).map(|_| Ok(decode(model, &prompts, &greedy, steps)?.1)).collect::<Result<Vec<_>>>()?;
    // The first is the warm-up.
    seconds[1..].sort_by(f64::total_cmp);
    Ok((count * steps) as f64 / seconds[2])
}

/// The answers, and the seconds that their last `steps` took, which all took together.
fn decode(
    model: &LanguageModel,
    prompts: &[Vec<u32>],
    options: &GenerateOptions,
    steps: usize,
) -> Result<(Vec<Vec<Token>>, f64)> {
    let (mut batch, mut answers, mut times) = (Batch::default(), vec![Vec::new(); prompts.len()], Vec::new());
    for prompt in prompts {
        batch.join(model.job(prompt, options)?);
    }
    while times.len() <= steps {
        for (member, event) in batch.step() {
            match event {
                BatchEvent::Token(token) => answers[member].push(token),
                BatchEvent::Failed(error) => return Err(error.into()),
                _ => return Err("the context is too short for so many conversations".into()),
            }
        }
        times.extend(answers.iter().all(|own| own.len() > 1).then(Instant::now));
    }
    Ok((answers, (times[steps] - times[0]).as_secs_f64()))
}

/// Its last token must have been as likely as it is when its text is read alone.
fn check(model: &mut LanguageModel, prompt: &[u32], answer: &[Token], tolerance: f64) -> Result {
    let (last, before) = answer.split_last().ok_or("an answer is empty")?;
    let text = Vec::from_iter(prompt.iter().copied().chain(before.iter().map(|token| token.id)));
    let logits = super::host::floats(&model.logits(&text, 1)?)?;
    let alone = -logits.iter().map(|own| (own - logits[last.id as usize]).exp()).sum::<f64>().ln();
    let size = (logits.iter().map(|own| own * own).sum::<f64>() / logits.len() as f64).sqrt();
    match last.log_probabilities.as_ref().map(|own| (f64::from(own.own) - alone).abs() / size) {
        Some(error) if error <= tolerance => Ok(()),
        error => Err(format!("a batch and a text alone disagree, by {error:?}. The limit is {tolerance:.0e}").into()),
    }
}
