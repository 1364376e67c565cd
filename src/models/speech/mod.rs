//! Speech to text, with Whisper.
//!
//! A `transcription` takes the audio one window at a time. `decoding` has the device choose that window's tokens, by the
//! graphs of `pass`, and `segments` reads the timestamps among them.

mod decoding;
mod export;
mod options;
mod pass;
mod segments;
mod silence;
mod transcriber;
mod transcript;
mod transcription;
mod vocabulary;
mod whisper;

pub use options::TranscribeOptions;
pub use transcriber::Transcriber;
pub use transcript::{Segment, Transcript, TranscriptFormat};
pub use transcription::Transcription;
pub(super) use whisper::Whisper;

/// In Hz.
const RATE: usize = 16_000;
/// The samples from one timestamp to the next.
const TICK: usize = 320;
