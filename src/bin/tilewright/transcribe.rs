//! `tilewright transcribe`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::json;
use tilewright::{Audio, Gpu, Segment, Task, TranscribeOptions, Transcriber, Transcript, TranscriptFormat};

use crate::model::{Running, Within, job_model, progress_bar};
use crate::{Result, with};

#[derive(Args)]
pub struct Transcribe {
    /// A Whisper: a folder, or a name on the hub such as openai/whisper-base
    #[arg(value_parser = job_model)]
    model: PathBuf,
    /// A WAV, MP3, FLAC, Ogg or M4A file
    audio: PathBuf,
    /// The language that is spoken, such as de [default: it is detected]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Write English, whatever is spoken
    #[arg(long)]
    translate: bool,
    /// A line for each segment, or subtitles
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print one JSON document
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Keep a text that is unlikely or loops, rather than decode it again at higher temperatures
    #[arg(long)]
    no_fallback: bool,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Srt,
    Vtt,
}

impl Transcribe {
    pub fn run(self, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
        let audio = Audio::open(&self.audio)?;
        let (mut repository, loading) = self.within.for_job(&self.model, &self.running);
        let mut model = Transcriber::from_repository(&open()?, &mut repository, &loading)?;
        // On a terminal, the segments themselves show how far it is.
        let (mut bar, has_bar) = (progress_bar(), self.json || !io::stdout().is_terminal());
        model.on_progress(move |progress| {
            if has_bar || progress.task != Task::Transcribing {
                bar(progress);
            }
        });
        let options = TranscribeOptions::default().translate(self.translate).fallback(!self.no_fallback);
        let options = with(options, self.language, TranscribeOptions::language);
        if self.json {
            let Transcript { text, language, segments, .. } = model.transcribe(audio, &options)?;
            let each = |Segment { start, end, text, .. }| json!({ "start": start, "end": end, "text": text });
            let segments = Vec::from_iter(segments.into_iter().map(each));
            return Ok(writeln!(out, "{}", json!({ "text": text, "language": language, "segments": segments }))?);
        }
        let format = match self.format {
            Format::Text => TranscriptFormat::Text,
            Format::Srt => TranscriptFormat::Srt,
            Format::Vtt => TranscriptFormat::Vtt,
        };
        let segments = model.segments(audio, &options)?;
        write!(out, "{}", format.header())?;
        segments.enumerate().try_for_each(|(index, own)| Ok(write!(out, "{}", format.entry(index, &own?))?))
    }
}
