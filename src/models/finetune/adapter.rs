//! Trains a LoRA of a language model to predict each next token.

use std::collections::BTreeSet;

use serde_json::json;

use super::data::Example;
use super::{Files, FineTuneOptions, Inputs, METADATA, Objective, TrainingData, padded_len, seeded};
use crate::models::layers::{Cache, Model, Whole};
use crate::models::loader::Placement;
use crate::models::lora::files::{PEFT_CONFIG, PEFT_WEIGHTS};
use crate::{Chat, Checkpoint, Error, Forward, Gpu, Lora, Precision, Result, Tensor, Trainer, Weights};

const USUAL_RANK: usize = 16;
/// The most tokens that are read at once. A longer text is cut into parts, and a longer chat is refused.
const LONGEST: usize = 8192;
/// Short sequences share a run of up to this many tokens.
const PACKED_LEN: usize = 512;
/// The most logits that are kept at once.
const MOST_LOGITS: usize = 1 << 25;
/// The bytes of activations past which layers are computed again.
const MOST_KEPT: u64 = 2 << 30;

/// The target of a token whose successor is not learnt.
const IGNORED: i32 = -1;

/// Tokens that are read, and for each the one to predict.
struct Sequence {
    tokens: Vec<u32>,
    targets: Vec<i32>,
}

pub(super) struct Adapter {
    /// For each example.
    sequences: Vec<Vec<Sequence>>,
    /// A recurrent layer cannot keep the sequences of one run apart.
    packs: bool,
    config: serde_json::Value,
    #[cfg(not(target_family = "wasm"))]
    model: Checkpoint,
}

pub(super) fn start(
    gpu: &Gpu,
    model: &Checkpoint,
    data: &TrainingData,
    options: &FineTuneOptions,
) -> Result<(Adapter, Trainer)> {
    let (longest, findings, config) =
        (model.usual_context().min(LONGEST), &model.findings, model.architecture.config());
    let of_line = |(line, example): &(usize, Example)| {
        sequences(model, example, longest).map_err(|error| match error {
            Error::Input { reason, .. } => data.refusal(*line, reason),
            other => data.refusal(*line, other),
        })
    };
    model.tokenizer()?;
    let sequences = data.examples.iter().map(of_line).collect::<Result<_>>()?;

    let (rank, mut changes, mut parameters) = (options.rank.unwrap_or(USUAL_RANK), Vec::new(), Vec::new());
    let layers = if config.has_towers { "model.language_model.layers" } else { "model.layers" };
    for &(layer, ref name, [outputs, inputs]) in &findings.adaptable {
        let [a, b] = ["A", "B"].map(|own| format!("base_model.model.{layers}.{layer}.{name}.lora_{own}.weight"));
        let both = [
            seeded::matrix([rank, inputs], options.seed, &a)?,
            Tensor::new([outputs, rank], vec![0.0_f32; outputs * rank])?,
        ];
        parameters.extend([a, b].into_iter().zip(both.clone()));
        changes.push((format!("model.layers.{layer}.{name}"), both));
    }
    let half_precision = options.precision == Precision::F16;
    let placement = Placement { quantize: options.quantize, half_precision, context: longest, embeds: false };
    let (network, _) = model.load(placement, Some(&Lora::untrained(changes.into_iter())))?;

    let each_token = 4 * (config.layers * (10 * config.hidden_size + 3 * findings.widest)) as u64;
    let (vocabulary, recompute) = (findings.vocabulary, options.recompute);
    let trainer = Trainer::new(gpu, parameters, &options.optimizer(), move |forward| {
        let recomputes = recompute.unwrap_or(each_token * forward.input("tokens")?.dim(0) as u64 > MOST_KEPT);
        loss(&*network, forward, vocabulary, recomputes)
    })?;

    let names = BTreeSet::from_iter(findings.adaptable.iter().map(|own| own.1.as_str()));
    let pattern = || format!(r"{layers}\.\d+\.({})", Vec::from_iter(names.iter().copied()).join("|"));
    let config = json!({
        "peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": rank, "lora_dropout": 0.0, "bias": "none",
        "target_modules": if config.has_towers { json!(pattern()) } else { json!(names) },
        "base_model_name_or_path": options.base_name,
    });
    let adapter = Adapter {
        sequences,
        packs: !findings.is_recurrent,
        config,
        #[cfg(not(target_family = "wasm"))]
        model: model.clone(),
    };
    Ok((adapter, trainer))
}

fn loss(network: &dyn Model, forward: &mut Forward, vocabulary: usize, recomputes: bool) -> Result<()> {
    let (g, tokens, targets) = (forward.graph(), forward.input("tokens")?, forward.input("targets")?);
    let starts = forward.input("starts").ok();
    let whole = Whole { mask: starts.map(|own| own.equal(own.unsqueeze(1))), recomputes };
    let hidden = network.hidden_states(tokens, &mut Cache::none(starts.map_or(g.arange(1), |own| -own), whole), None);
    let (len, rows) = (tokens.dim(0), (MOST_LOGITS / vocabulary).next_multiple_of(64).max(64));
    let total = |first: usize| {
        let [hidden, targets] = [hidden, targets].map(|own| own.slice(0, first..first + rows));
        let total = || network.logits(hidden).cross_entropy(targets).sum(..);
        if len > rows { g.recompute(total) } else { total() }
    };
    let all = (0..len).step_by(rows).map(total).reduce(|a, b| a + b).expect("there are tokens");
    g.output("loss", all * forward.input("share")?);
    Ok(())
}

fn sequences(model: &Checkpoint, example: &Example, longest: usize) -> Result<Vec<Sequence>> {
    let all = match example {
        Example::Chat(chat) => of_chat(model, chat, longest)?,
        Example::Text(text) | Example::Labelled { text, .. } => {
            let (tokenizer, mut parts) = (model.tokenizer()?, Vec::new());
            let mut tokens = tokenizer.encode(text)?;
            tokens.extend(tokenizer.end_token().filter(|&end| tokens.last() != Some(&end)));
            for first in (0..tokens.len().saturating_sub(1)).step_by(longest) {
                let own = &tokens[first..tokens.len().min(first + longest + 1)];
                parts.push(Sequence::of(own, std::slice::from_ref(&(1..own.len()))));
            }
            parts
        }
    };
    match all
        .iter()
        .flat_map(|own| own.tokens.iter().copied().chain(own.targets.iter().map(|&own| own.max(0) as u32)))
        .max()
    {
        None => Err(Error::input("line", "it has no token to learn")),
        Some(token) if token as usize >= model.vocabulary_len() => {
            Err(Error::input("line", format!("the model has no token {token}")))
        }
        Some(_) => Ok(all),
    }
}

/// An answer is learnt after the very prompt that it would be given. Most templates spell that as the start of the whole chat, so
/// that one sequence serves all answers. Some drop what earlier turns had.
fn of_chat(model: &Checkpoint, chat: &Chat, longest: usize) -> Result<Vec<Sequence>> {
    let spelled = |messages: usize, is_prompt: bool| {
        let mut own = chat.clone();
        own.messages.truncate(messages);
        own.variables.insert("add_generation_prompt".into(), is_prompt.into());
        match model.tokenizer()?.prompt_within(&own, longest + 1) {
            Ok(tokens) if tokens.len() > longest + 1 => {
                Err(Error::input("line", format!("its {} tokens are past the limit of {longest}", tokens.len())))
            }
            other => other,
        }
    };
    let mut all: Vec<(Vec<u32>, Vec<std::ops::Range<usize>>)> = Vec::new();
    for turn in (1..chat.messages.len()).rev().filter(|&turn| chat.messages[turn].role == "assistant") {
        let (mut answered, prompt) = (spelled(turn + 1, false)?, spelled(turn, true)?);
        let start = prompt.iter().zip(&answered).take_while(|(a, b)| a == b).count().max(1);
        // It never gets to say what follows the token that ends its answer.
        let end = answered.iter().rposition(|token| model.end_tokens().contains(token)).filter(|&end| end >= start);
        answered.truncate(end.map_or(usize::MAX, |end| end + 1));
        let learnt = start..answered.len();
        match all.iter_mut().find(|(tokens, _)| tokens.starts_with(&answered)) {
            _ if learnt.is_empty() => {}
            Some((_, ranges)) => ranges.push(learnt),
            None => all.push((answered, vec![learnt])),
        }
    }
    Ok(all.iter().map(|(tokens, learnt)| Sequence::of(tokens, learnt)).collect())
}

impl Sequence {
    fn of(tokens: &[u32], learnt: &[std::ops::Range<usize>]) -> Self {
        let mut targets = vec![IGNORED; tokens.len() - 1];
        learnt.iter().cloned().flatten().for_each(|place| targets[place - 1] = tokens[place] as i32);
        Self { tokens: tokens[..targets.len()].into(), targets }
    }
}

impl Objective for Adapter {
    /// Every learnt token counts the same.
    fn batches(&self, examples: &[usize], devices: usize) -> Result<Vec<Inputs>> {
        let (mut runs, mut count) = (Vec::<Vec<&Sequence>>::new(), 0);
        let len = |run: &[&Sequence]| run.iter().map(|own| own.tokens.len()).sum::<usize>();
        let all = Vec::from_iter(examples.iter().flat_map(|&own| &self.sequences[own]));
        let share = len(&all).div_ceil(devices);
        let has_room = |run: &[&Sequence], more: usize| self.packs && len(run) < share && len(run) + more <= PACKED_LEN;
        for sequence in all {
            count += sequence.targets.iter().filter(|&&own| own != IGNORED).count();
            match runs.iter_mut().rev().take(8).find(|run| has_room(run, sequence.tokens.len())) {
                Some(run) => run.push(sequence),
                None => runs.push(vec![sequence]),
            }
        }
        let inputs = |run: &Vec<&Sequence>| {
            let (mut tokens, mut targets, mut starts, len) = (Vec::new(), Vec::new(), Vec::new(), padded_len(len(run)));
            for sequence in run {
                starts.resize(tokens.len() + sequence.tokens.len(), tokens.len() as i32);
                tokens.extend(sequence.tokens.iter().map(|&own| own as i32));
                targets.extend(&sequence.targets);
            }
            let padded = |mut all: Vec<i32>, padding: i32| {
                all.resize(len, padding);
                Tensor::new([len], all)
            };
            let (share, end) = (Tensor::scalar(runs.len() as f32 / count as f32), tokens.len() as i32);
            let mut inputs =
                vec![("tokens", padded(tokens, 0)?), ("targets", padded(targets, IGNORED)?), ("share", share)];
            // One plan serves a short run, however many sequences it has.
            if self.packs && len < PACKED_LEN || run.len() > 1 {
                inputs.push(("starts", padded(starts, end)?));
            }
            Ok(inputs)
        };
        runs.iter().map(inputs).collect()
    }

    #[cfg(not(target_family = "wasm"))]
    fn fingerprint(&self) -> Result<u64> {
        self.model.fingerprint()
    }

    #[cfg(not(target_family = "wasm"))]
    fn file_names(&self) -> Vec<&'static str> {
        vec![PEFT_WEIGHTS, PEFT_CONFIG]
    }

    fn files(&self, parameters: &[(String, Tensor)]) -> Result<Files> {
        Ok(vec![
            (PEFT_WEIGHTS, Weights::encode(parameters, &METADATA)?),
            (PEFT_CONFIG, format!("{:#}\n", self.config).into()),
        ])
    }
}
