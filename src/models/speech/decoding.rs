//! One window's tokens, by Whisper's rules for giving up on a text and for hearing none.

use super::vocabulary::Vocabulary;
use super::{TranscribeOptions, Transcriber, pass};
use crate::models::logits::check_finite;
use crate::{Input, Queued, Result, Tensor};

const TEMPERATURES: [f32; 6] = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0];
/// A text that zlib shrinks by more is a loop.
const MOST_COMPRESSION: f32 = 2.4;
/// For the mean over a text's tokens.
const LEAST_LOG_PROBABILITY: f32 = -1.0;
/// Above this chance of no speech, a text that is unlikely is dropped.
const MOST_NO_SPEECH: f32 = 0.6;
/// So is one of so few tokens, such as the "Thank you." that the model is sure to hear in noise.
const FEW_TOKENS: usize = 4;

/// What the model makes of a window before it writes.
pub(super) struct Heard {
    pub language: u32,
    no_speech: f32,
}

impl Heard {
    pub fn is_doubtful(&self) -> bool {
        self.no_speech > MOST_NO_SPEECH
    }
}

struct Attempt {
    /// Without the end.
    tokens: Vec<u32>,
    log_probability: f32,
    loops: bool,
}

impl Attempt {
    fn is_likely(&self) -> bool {
        self.log_probability >= LEAST_LOG_PROBABILITY
    }

    fn is_invented(&self, heard: &Heard, vocabulary: &Vocabulary) -> bool {
        let is_short = self.tokens.iter().filter(|&&own| own < vocabulary.end).count() <= FEW_TOKENS;
        heard.is_doubtful() && (!self.is_likely() || is_short || self.loops)
    }
}

impl Transcriber {
    /// Fewer samples than a window are followed by silence.
    pub(super) async fn listen(&mut self, samples: &[f32]) -> Result<Heard> {
        let mut padded = samples.to_vec();
        padded.resize(self.window, 0.0);
        let outputs = self.session.run_async(&[("samples", &Tensor::new([self.window], padded)?)]).await?;
        let language = outputs["language"].as_slice::<i32>()?[0] as u32;
        Ok(Heard { language, no_speech: outputs["no_speech"].as_slice()?[0] })
    }

    /// The text and the timestamps of the window that was just heard. There are none if it has no speech.
    pub(super) async fn decode(&mut self, heard: &Heard, options: &TranscribeOptions) -> Result<Vec<u32>> {
        let (prompt, mut failed) = (self.vocabulary.prompt(heard.language, options.translates), Vec::new());
        for number in 0..if options.is_greedy { 1 } else { TEMPERATURES.len() } {
            let attempt = self.attempt(&prompt, number, options).await?;
            if attempt.is_invented(heard, &self.vocabulary) {
                return Ok(Vec::new());
            }
            if attempt.is_likely() && !attempt.loops {
                return Ok(attempt.tokens);
            }
            failed.push(attempt);
        }
        let better =
            |a: &Attempt, b: &Attempt| b.loops.cmp(&a.loops).then(a.log_probability.total_cmp(&b.log_probability));
        Ok(failed.into_iter().max_by(better).map(|own| own.tokens).unwrap_or_default())
    }

    /// The device never waits for the host: each run takes its token straight from the one before.
    async fn attempt(&mut self, prompt: &[u32], number: usize, options: &TranscribeOptions) -> Result<Attempt> {
        let (allowed, mut running) = (pass::first_allowed(&self.vocabulary)?, None);
        for (position, &token) in prompt.iter().enumerate() {
            running = Some(self.queue(&Tensor::new([1], [token as i32])?, &allowed, position, number).await?);
        }
        let (mut tokens, mut sum) = (Vec::new(), 0.0);
        while let Some(run) = running.take() {
            options.cancel.check()?;
            if tokens.len() + 1 < self.most_tokens {
                let (outputs, position) = (run.outputs(), prompt.len() + tokens.len());
                running = Some(self.queue(&outputs["token"], &outputs["allowed"], position, number).await?);
            }
            let outputs = run.wait_async().await?;
            sum += outputs["log_probability"].as_slice::<f32>()?[0];
            check_finite(&[sum])?;
            match outputs["token"].as_slice::<i32>()?[0] as u32 {
                end if end == self.vocabulary.end => break,
                token => tokens.push(token),
            }
        }
        let text = self.vocabulary.text(&tokens);
        let compressed = miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 6);
        let loops = text.len() as f32 > MOST_COMPRESSION * compressed.len() as f32;
        Ok(Attempt { log_probability: sum / (tokens.len() + 1) as f32, tokens, loops })
    }

    async fn queue(
        &mut self,
        token: &dyn Input,
        allowed: &dyn Input,
        position: usize,
        attempt: usize,
    ) -> Result<Queued> {
        let (temperature, draw) = (Tensor::new([1], [TEMPERATURES[attempt]])?, (attempt << 16 | position) as i64);
        let (position, draw) = (Tensor::new([1], [position as i32])?, Tensor::new([1], [draw])?);
        let inputs: [(_, &dyn Input); 5] = [
            ("token", token),
            ("allowed", allowed),
            ("position", &position),
            ("temperature", &temperature),
            ("draw", &draw),
        ];
        self.session.queue_async(&inputs).await
    }
}
