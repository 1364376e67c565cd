//! All that the host keeps of one answer: how its next token is to be chosen, and what each one that comes means.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::engine::Engine;
use super::generate_options::{GenerateOptions, Sampling};
use super::grammar::{self, Grammar, Progress};
use super::sampling::{Choice, Chosen};
use super::speculation::Patience;
use super::token::{LogProbabilities, StopReason, Token};
use super::transcript::Transcript;
use crate::models::chat::{Chat, Pieces, ReplyParser};
use crate::{Error, Queued, Result};

/// A prompt with its options, checked and ready to join a [`Batch`](crate::Batch). Any thread can make one, by
/// [`LanguageModel::job`](crate::LanguageModel::job).
pub struct Job {
    pub(super) engine: Arc<Engine>,
    pub(super) options: GenerateOptions,
    sampling: Sampling,
    seed: u64,
    /// The prompt, and the tokens that have been given since.
    pub(super) text: Vec<u32>,
    prompt_len: usize,
    /// What it replies to, if it is a reply.
    pub(super) chat: Option<Chat>,
    transcript: Option<Transcript>,
    constraint: Option<Constraint>,
    /// The run that reads the last of `text`, if that is under way.
    pub(super) ahead: Option<Queued>,
    /// The tokens that follow `text`, and have not been given yet.
    pub(super) chosen: VecDeque<Chosen>,
    pub(super) patience: Patience,
    pub(super) reused: usize,
    pub(super) stop: Option<StopReason>,
    pub(super) has_failed: bool,
}

/// A grammar holds from the first token of the answer, so a model may reason first.
struct Constraint {
    progress: Progress,
    has_begun: bool,
}

impl Job {
    pub(super) fn of_chat(engine: &Arc<Engine>, chat: Chat, options: &GenerateOptions) -> Result<Self> {
        let prompt = engine.checkpoint.tokenizer()?.prompt_within(&chat, engine.setup.rules.context)?;
        Self::new(engine, prompt, Some(chat), options)
    }

    pub(super) fn new(
        engine: &Arc<Engine>,
        prompt: Vec<u32>,
        chat: Option<Chat>,
        options: &GenerateOptions,
    ) -> Result<Self> {
        let (checkpoint, tools) = (&engine.checkpoint, chat.as_ref().map_or(&[][..], |chat| &chat.tools));
        engine.validate(&prompt).and(options.validate())?;
        if let Some(odd) = options.logit_bias.keys().find(|&&token| token as usize >= checkpoint.vocabulary_len()) {
            return Err(Error::input("logit bias", format!("the model has no token {odd}")));
        }
        options.draft.iter().try_for_each(|draft| draft.validate(checkpoint))?;
        let call = options.required_call.as_ref().map(|name| Grammar::of_call(tools, name.as_deref())).transpose()?;
        let progress =
            call.as_ref().or(options.grammar.as_ref()).map(|own| checkpoint.vocabulary()?.start(own)).transpose()?;
        let transcript = match checkpoint.tokenizer() {
            Err(_) if options.stops.is_empty() => None,
            tokenizer => {
                let tokenizer = tokenizer?;
                let parser =
                    chat.as_ref().map_or_else(ReplyParser::default, |_| tokenizer.reply_parser(&prompt, tools));
                // A decoder may drop the space at the start of a text, which a grammar would then miss.
                let before = if progress.is_some() { &tokenizer.encode("a")? } else { &prompt };
                Some(Transcript::new(tokenizer, before, parser, &options.stops)?)
            }
        };
        Ok(Self {
            engine: Arc::clone(engine),
            options: options.clone(),
            sampling: options.clone().or(&checkpoint.sampling).sampling(),
            seed: options.seed.unwrap_or_else(|| RandomState::new().hash_one(())),
            prompt_len: prompt.len(),
            text: prompt,
            chat,
            transcript,
            constraint: progress.map(|progress| Constraint { progress, has_begun: false }),
            ahead: None,
            chosen: VecDeque::new(),
            patience: Patience::default(),
            reused: 0,
            stop: None,
            has_failed: false,
        })
    }

    /// The tokens that it answers.
    pub fn prompt(&self) -> &[u32] {
        &self.text[..self.prompt_len]
    }

    /// The tokens that it has given.
    pub(super) fn made(&self) -> usize {
        self.text.len() - self.prompt_len
    }

    /// The most that it may still give.
    pub(super) fn room(&self) -> usize {
        let allowed = self.options.max_tokens.map_or(usize::MAX, |most| most.saturating_sub(self.made()));
        allowed.min(self.engine.setup.rules.context - self.text.len())
    }

    /// Notes any limit that it has come to.
    pub(super) fn has_ended(&mut self) -> bool {
        let limits = [
            (self.options.max_tokens.is_some_and(|most| self.made() >= most), StopReason::MaxTokens),
            (self.room() == 0, StopReason::ContextFull),
            (self.options.cancel.is_cancelled(), StopReason::Cancelled),
        ];
        self.stop = self.stop.or(limits.into_iter().find_map(|(is_met, stop)| is_met.then_some(stop)));
        self.stop.is_some() || self.has_failed
    }

    fn end_tokens(&self) -> &[u32] {
        self.options.end_tokens.as_ref().unwrap_or(&self.engine.checkpoint.end_tokens)
    }

    /// Whether a choice depends on the tokens before it, so that the host must know those first.
    pub(super) fn looks_back(&self) -> bool {
        let GenerateOptions { presence_penalty, frequency_penalty, logit_bias, .. } = &self.options;
        let has_penalty = self.sampling.repeat_penalty != 1.0 || [*presence_penalty, *frequency_penalty] != [0.0; 2];
        has_penalty || !logit_bias.is_empty() || self.options.grammar.is_some() || self.options.required_call.is_some()
    }

    /// The choice for a place in the text, but for all that [looks back](Self::looks_back).
    pub(super) fn plain_choice(&self, place: usize) -> Choice {
        let (Self { sampling, seed, .. }, likeliest) = (self, self.options.log_probabilities);
        Choice { sampling: *sampling, seed: *seed, place, changes: BTreeMap::new(), mask: None, likeliest }
    }

    /// That of the next token, and of the one after each of a `draft`, as far as any grammar allows those.
    pub(super) fn choices(&mut self, draft: &[u32]) -> Result<Vec<Choice>> {
        let masks = self.masks(draft)?;
        self.check_bans(masks[0].as_deref())?;
        let choice = |(len, mask)| Choice {
            changes: self.changes(&draft[..len]),
            mask,
            ..self.plain_choice(self.text.len() + len)
        };
        Ok(masks.into_iter().enumerate().map(choice).collect())
    }

    fn check_bans(&self, mask: Option<&[u32]>) -> Result<()> {
        let biases = &self.options.logit_bias;
        let is_left = |token| {
            mask.is_none_or(|mask| grammar::allows(mask, token)) && biases.get(&token) != Some(&f32::NEG_INFINITY)
        };
        match biases.is_empty() || (0..self.engine.checkpoint.vocabulary_len() as u32).any(is_left) {
            true => Ok(()),
            false => Err(Error::input("logit bias", "it bans every token that may come next")),
        }
    }

    /// For the token after `text` and `more`.
    fn changes(&self, more: &[u32]) -> BTreeMap<u32, [f32; 2]> {
        let GenerateOptions { presence_penalty, frequency_penalty, ref logit_bias, .. } = self.options;
        let Sampling { repeat_penalty, repeat_window, .. } = self.sampling;
        let recent = self.text.iter().chain(more).rev().take(if repeat_penalty == 1.0 { 0 } else { repeat_window });
        let mut changes = BTreeMap::new();
        changes.extend(recent.map(|&token| (token, [repeat_penalty, 0.0])));
        if [presence_penalty, frequency_penalty] != [0.0; 2] {
            let mut answer = [&self.text[self.prompt_len..], more].concat();
            answer.sort_unstable();
            for same in answer.chunk_by(u32::eq) {
                changes.entry(same[0]).or_insert([1.0, 0.0])[1] =
                    -presence_penalty - frequency_penalty * same.len() as f32;
            }
        }
        logit_bias.iter().for_each(|(&token, bias)| changes.entry(token).or_insert([1.0, 0.0])[1] += bias);
        changes
    }

    /// Whether the grammar holds for the next token.
    fn is_constrained(&self) -> bool {
        let Some((constraint, Transcript { parser, .. })) = self.constraint.as_ref().zip(self.transcript.as_ref())
        else {
            return false;
        };
        constraint.has_begun || parser.is_answering() || self.options.required_call.is_some() && !parser.is_reasoning()
    }

    /// The tokens with which the model may leave its grammar: to reason first, and to call a tool in place of its answer.
    fn ways_out(&self) -> [Vec<u32>; 2] {
        let Some(Transcript { parser, .. }) = &self.transcript else { return Default::default() };
        let token = |marker| self.engine.checkpoint.tokenizer().ok()?.token(marker);
        let is_off = |chat: &Chat| chat.variables.get("enable_thinking").is_some_and(|own| own == false);
        // A model may have the token, and never have learnt to reason.
        let may_reason = |marker: &&str| {
            self.made() == 0
                && !self.chat.as_ref().is_some_and(is_off)
                && self.engine.checkpoint.tokenizer().is_ok_and(|own| own.template_source().contains(marker))
        };
        [
            parser.starts_of_reasoning().filter(may_reason).filter_map(token).collect(),
            parser.starts_of_calls().filter(|_| self.options.required_call.is_none()).filter_map(token).collect(),
        ]
    }

    fn masks(&mut self, draft: &[u32]) -> Result<Vec<Option<Vec<u32>>>> {
        if self.constraint.is_none() {
            return Ok(vec![None; draft.len() + 1]);
        }
        let (ends, starts, is_constrained) =
            (self.end_tokens().to_vec(), self.ways_out().concat(), self.is_constrained());
        let Some(Constraint { progress, has_begun }) = self.constraint.as_mut().filter(|_| is_constrained) else {
            // It may not end before it has answered, unless by a call.
            let mut mask = vec![u32::MAX; self.engine.checkpoint.vocabulary_len().div_ceil(32)];
            let is_calling = self.transcript.as_ref().is_some_and(|own| own.parser.is_calling());
            ends.iter().for_each(|&end| grammar::set(&mut mask, end, is_calling));
            return Ok(vec![Some(mask)]);
        };
        let mut masks = vec![progress.mask(&ends)?];
        starts.iter().for_each(|&start| grammar::set(&mut masks[0], start, true));
        if *has_begun && !draft.is_empty() {
            let mut trial = progress.clone();
            for (place, token) in draft.iter().enumerate() {
                if !grammar::allows(&masks[place], *token) || ends.contains(token) || trial.push(*token)? {
                    break;
                }
                masks.push(trial.mask(&ends)?);
            }
        }
        Ok(masks.into_iter().map(Some).collect())
    }

    /// Takes the next token.
    pub(super) fn accept(&mut self, id: u32, log_probabilities: Option<LogProbabilities>) -> Result<Token> {
        let is_end = self.end_tokens().contains(&id);
        if is_end || self.follow_grammar(id)? {
            self.stop = Some(StopReason::EndOfText);
        }
        self.text.push(id);
        let is_last = self.stop.is_some() || self.room() == 0;
        let pieces = self.transcript.as_mut().map(|own| own.push((!is_end).then_some(id), is_last)).transpose()?;
        if self.transcript.as_ref().is_some_and(|own| own.has_stopped) {
            self.stop = Some(StopReason::StopText);
        }
        let Pieces { text, reasoning, mut calls } = pieces.unwrap_or_default();
        calls.iter_mut().enumerate().for_each(|(number, call)| call.id = self.id_of_call(number));
        Ok(Token { id, text, reasoning, tool_calls: calls, log_probabilities })
    }

    /// Gives whether the grammar is at its end.
    fn follow_grammar(&mut self, token: u32) -> Result<bool> {
        if !self.is_constrained() {
            return Ok(false);
        }
        let [starts_reasoning, starts_call] = self.ways_out().map(|all| all.contains(&token));
        // Whatever it writes must parse, so the call has a grammar too.
        if let Some(chat) = self.chat.as_ref().filter(|_| starts_call) {
            let progress = self.engine.checkpoint.vocabulary()?.start(&Grammar::of_call(&chat.tools, None)?)?;
            (self.constraint, self.options.required_call) =
                (Some(Constraint { progress, has_begun: false }), Some(None));
        }
        if starts_reasoning || starts_call {
            return Ok(false);
        }
        let Some((constraint, transcript)) = self.constraint.as_mut().zip(self.transcript.as_mut()) else {
            return Ok(false);
        };
        if !std::mem::replace(&mut constraint.has_begun, true) {
            transcript.parser.expect_no_markers(self.options.required_call.is_some());
        }
        constraint.progress.push(token)
    }

    /// Nine digits and letters, as Mistral's templates demand.
    fn id_of_call(&self, number: usize) -> String {
        let place = [self.seed, self.text.len() as u64, number as u64];
        format!("{:09x}", xxhash_rust::xxh3::xxh3_64(&place.map(u64::to_le_bytes).concat()) >> 28)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("tokens", &self.text.len()).field("stop", &self.stop).finish_non_exhaustive()
    }
}
