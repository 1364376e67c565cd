//! Moves a window along a recording.

use std::fmt;

use super::segments::{Timed, split};
use super::{RATE, Segment, TranscribeOptions, Transcriber, Transcript, silence};
use crate::{Audio, Result, Task};

/// Whisper's text starts at once, so a longer silence than this before it is passed over, up to a `MARGIN`.
const LONGEST_LEAD: usize = 2 * RATE;
/// In samples. The start of a word is quiet, and a timestamp may be late.
const MARGIN: usize = RATE / 2;

/// The segments of a recording, as they are ready. After an error there are no more.
pub struct Transcription<'a> {
    model: &'a mut Transcriber,
    options: TranscribeOptions,
    audio: Box<dyn Iterator<Item = Result<Vec<f32>>> + Send>,
    /// In seconds, if it is known.
    length: Option<f64>,
    /// What has been read from the start of the window on.
    samples: Vec<f32>,
    /// The samples before that.
    passed: u64,
    language: Option<u32>,
    transcript: Transcript,
    /// Its segments that have been handed out.
    given: usize,
    is_over: bool,
}

impl<'a> Transcription<'a> {
    pub(super) fn new(model: &'a mut Transcriber, audio: Audio, options: &TranscribeOptions) -> Result<Self> {
        let (language, length) = (model.vocabulary.language(options.language.as_deref())?, audio.seconds());
        let code = language.map(|own| model.vocabulary.code(own).to_owned());
        Ok(Self {
            model,
            options: options.clone(),
            audio: Box::new(audio.resampled(RATE as u32)),
            length,
            samples: Vec::new(),
            passed: 0,
            language,
            transcript: Transcript { language: code, ..Transcript::default() },
            given: 0,
            is_over: false,
        })
    }

    /// All that has been heard so far.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// The async form of [`next`](Iterator::next).
    pub async fn next_async(&mut self) -> Option<Result<Segment>> {
        while self.given == self.transcript.segments.len() && !self.is_over {
            if let Err(error) = self.advance().await {
                self.is_over = true;
                return Some(Err(error));
            }
        }
        self.transcript.segments.get(self.given).cloned().inspect(|_| self.given += 1).map(Ok)
    }

    /// Takes one window.
    async fn advance(&mut self) -> Result<()> {
        self.options.cancel.check()?;
        while self.samples.len() < self.model.window
            && let Some(more) = self.audio.next()
        {
            self.samples.extend(more?);
        }
        let len = self.samples.len().min(self.model.window);
        let done = match silence::sound(&self.samples[..len]) {
            // A word may be starting at its very end.
            None if len == self.model.window => len - MARGIN.min(len / 2),
            None => len,
            Some(sound) if sound.start > LONGEST_LEAD => sound.start - MARGIN,
            Some(sound) => self.transcribe(len, sound.end + MARGIN).await?,
        };
        self.samples.drain(..done);
        self.passed += done as u64;
        (self.transcript.seconds, self.is_over) = (self.seconds(0), len == 0);
        let length = self.length.filter(|_| !self.is_over).map(|own| (own * 1e3) as u64);
        let done = self.passed * 1000 / RATE as u64;
        let total = if self.is_over { done } else { length.unwrap_or(0).max(done + 1) };
        self.model.watch.report(Task::Transcribing, done, total);
        Ok(())
    }

    /// Gives how many of the window's `len` samples it has dealt with. No segment starts after `silent_from`.
    async fn transcribe(&mut self, len: usize, silent_from: usize) -> Result<usize> {
        let mut heard = self.model.listen(&self.samples[..len]).await?;
        heard.language = self.language.unwrap_or(heard.language);
        let (tokens, vocabulary) = (self.model.decode(&heard, &self.options).await?, &self.model.vocabulary);
        let (segments, done) = split(&tokens, vocabulary.first_timestamp, len);
        for Timed { samples, tokens } in segments.into_iter().filter(|own| own.samples.start < silent_from.min(len)) {
            let text = vocabulary.text(tokens);
            if !text.trim().is_empty() {
                let (start, end) = (self.seconds(samples.start), self.seconds(samples.end));
                self.transcript.text += if self.transcript.text.is_empty() { text.trim() } else { text.trim_end() };
                self.transcript.segments.push(Segment { start, end, text: text.trim().into() });
                self.transcript.language = Some(vocabulary.code(heard.language).into());
                self.language = self.language.or((!heard.is_doubtful()).then_some(heard.language));
            }
        }
        Ok(done)
    }

    /// The time of one of the window's samples.
    fn seconds(&self, sample: usize) -> f64 {
        (self.passed + sample as u64) as f64 / RATE as f64
    }
}

#[cfg(not(target_family = "wasm"))]
impl Iterator for Transcription<'_> {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Result<Segment>> {
        crate::block_on(self.next_async())
    }
}

impl fmt::Debug for Transcription<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transcription(at {} s)", self.transcript.seconds)
    }
}
