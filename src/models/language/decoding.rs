//! Moves one job on, with its conversation's own cache.

use std::sync::Arc;

use super::conversation::Conversation;
use super::job::Job;
use super::pass::Wanted;
use super::reader::Reader;
use super::sampling::{self, Chosen};
use super::sequence::Sequence;
use super::speculation::{self, Draft, LONGEST_DRAFT};
use super::token::Token;
use crate::models::chat::Message;
use crate::{Plan, Result};

impl Job {
    /// Makes the conversation's text its own, and keeps what the cache has of that.
    pub(super) fn begin(&mut self, conversation: &mut Conversation) {
        self.reused = conversation.sequence.rewind(&self.text, 1);
        conversation.text.clone_from(&self.text);
        self.chat.iter().for_each(|chat| conversation.chat.clone_from(chat));
    }

    /// The next of the tokens that have been chosen, which the conversation then has too.
    pub(super) fn give(&mut self, conversation: &mut Conversation) -> Result<Option<Token>> {
        let Some(Chosen { token, log_probabilities }) = self.chosen.pop_front() else { return Ok(None) };
        let token = self.accept(token.ok_or_else(|| conversation.sequence.overflow())?, log_probabilities)?;
        conversation.text.push(token.id);
        let messages = &mut conversation.chat.messages;
        messages.extend((self.chat.is_some() && self.made() == 1).then(|| Message::assistant("")));
        if let Some(reply) = messages.last_mut().filter(|_| self.chat.is_some()) {
            reply.content += &token.text;
            reply.reasoning += &token.reasoning;
            reply.tool_calls.extend_from_slice(&token.tool_calls);
        }
        Ok(Some(token))
    }

    /// Reads one more chunk of the prompt, or chooses at least one token. It `may_go_on` to the next before that is asked for.
    pub(super) async fn advance(&mut self, conversation: &mut Conversation, may_go_on: bool) -> Result<()> {
        let draft = self.draft(conversation).await?;
        match draft.is_empty() {
            true => self.decode(&mut conversation.sequence, may_go_on).await,
            false => self.verify(&mut conversation.sequence, &draft).await,
        }
    }

    /// The device never waits for the host: the next run takes its token straight from this one. A choice that looks back
    /// is a small run of its own, which the host prepares while the device computes its logits.
    async fn decode(&mut self, sequence: &mut Sequence, may_go_on: bool) -> Result<()> {
        let (engine, len, looks_back) = (Arc::clone(&self.engine), self.text.len(), self.looks_back());
        let choices = [len, len + 1].map(|place| self.plain_choice(place));
        let [wanted, wanted_next] =
            choices.each_ref().map(|own| if looks_back { Wanted::LastLogits } else { Wanted::Token(own) });
        #[cfg(not(target_family = "wasm"))]
        if engine.group.gpus().len() > 1 && self.made() == 0 && self.ahead.is_none() {
            let Some(run) = super::reader::advance_overlapping(&engine, sequence, &self.text, wanted).await? else {
                return Ok(());
            };
            self.ahead = Some(run);
        }
        let mut reader = Reader::new(&engine, sequence).await?;
        let run = match self.ahead.take() {
            None => reader.advance(&self.text, wanted, self.made() == 0).await?,
            ahead => ahead,
        };
        let Some(run) = run else { return Ok(()) };
        let choosing = match run.outputs().get("logits") {
            Some(logits) => Some(
                sampling::queue(&mut reader.sessions.sampler, logits, &[(0, &self.choices(&[])?[0])])
                    .await
                    .map_err(|error| engine.blame_last(error))?,
            ),
            None => None,
        };
        // Nothing may delay the first token.
        let ahead = match may_go_on && self.made() > 0 && self.room() > 1 && !self.expects_draft() {
            // If that fails, it does so again when its token is asked for.
            true => reader.advance_after(len, choosing.as_ref().unwrap_or(&run), wanted_next).await.ok(),
            false => None,
        };
        drop(reader);
        let mut outputs = run.wait_async().await.map_err(|error| engine.blame_last(error))?;
        if let Some(choosing) = choosing {
            outputs = choosing.wait_async().await.map_err(|error| engine.blame_last(error))?;
        }
        let chosen = Chosen::read(&outputs, 0)?;
        sequence.reach(&self.text);
        sequence.tokens.extend(chosen.token.filter(|_| ahead.is_some()));
        self.ahead = ahead;
        self.chosen.push_back(chosen);
        Ok(())
    }

    /// Whether one is likely after the token that is being chosen.
    fn expects_draft(&self) -> bool {
        match &self.options.draft {
            _ if self.text.len() + 1 < self.patience.resumes_at => false,
            Some(Draft::Ngrams) => !speculation::by_ngrams(&self.text, 1).is_empty(),
            other => other.is_some(),
        }
    }

    async fn draft(&mut self, conversation: &mut Conversation) -> Result<Vec<u32>> {
        let (text, count) = (&self.text, LONGEST_DRAFT.min(self.room().min(self.engine.setup.rules.chunk) - 1));
        let is_due = self.ahead.is_none() && self.made() > 0 && count > 0 && text.len() >= self.patience.resumes_at;
        let Some(source) = self.options.draft.as_ref().filter(|_| is_due) else { return Ok(Vec::new()) };
        conversation.sequence.resume();
        let mut draft = match source {
            // A recurrent layer has gone back, and reads the accepted tokens again first.
            _ if conversation.sequence.tokens.len() + 1 < text.len() => return Ok(Vec::new()),
            Draft::Ngrams => speculation::by_ngrams(text, count),
            Draft::Model(engine) => {
                speculation::by_model(engine, conversation.drafting(engine), text, count, &self.options.cancel).await?
            }
        };
        let vocabulary = self.engine.checkpoint.vocabulary_len();
        draft.truncate(draft.iter().take_while(|&&token| (token as usize) < vocabulary).count());
        Ok(draft)
    }

    /// Makes the choice after each token of a draft, as it would be made without one, and keeps those that follow right guesses.
    async fn verify(&mut self, sequence: &mut Sequence, draft: &[u32]) -> Result<()> {
        let (engine, choices) = (Arc::clone(&self.engine), self.choices(draft)?);
        let draft = &draft[..choices.len() - 1];
        let mut reader = Reader::new(&engine, sequence).await?;
        let logits = reader.try_out(&[&self.text[self.text.len() - 1..], draft].concat()).await?;
        let chosen = sampling::run(&mut reader.sessions.sampler, &logits, &choices)
            .await
            .map_err(|error| engine.blame_last(error))?;
        let accepted = draft.iter().zip(&chosen).take_while(|(guess, own)| own.token == Some(**guess)).count();
        reader.sequence.reach(&[&self.text, &draft[..accepted]].concat());
        self.patience.note(accepted, self.text.len() + 1);
        self.chosen.extend(chosen.into_iter().take(accepted + 1));
        Ok(())
    }

    /// Plans the runs that it would start with, and gives the plan of one step after the prompt.
    pub(super) async fn plan(&self, conversation: &mut Conversation) -> Result<Plan> {
        let (choice, greedy) = (self.plain_choice(0), sampling::Choice::greedy());
        if let Some(Draft::Model(engine)) = &self.options.draft
            && engine.validate(&self.text).is_ok()
        {
            Reader::new(engine, conversation.drafting(engine))
                .await?
                .plan(&self.text, Wanted::Token(&greedy), 0)
                .await?;
        }
        let wanted = if self.looks_back() { Wanted::LastLogits } else { Wanted::Token(&choice) };
        let tried = self.options.draft.as_ref().map_or(0, |_| (LONGEST_DRAFT + 1).min(self.engine.setup.rules.chunk));
        Reader::new(&self.engine, &mut conversation.sequence).await?.plan(&self.text, wanted, tried).await
    }
}
