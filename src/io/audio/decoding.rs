//! Reads a file's packets, with symphonia.

use std::io::ErrorKind;
use std::path::PathBuf;

use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::default::{get_codecs, get_probe};

use super::{Audio, Chunk};
use crate::error::{Error, Result};

struct Packets {
    name: PathBuf,
    reader: Box<dyn FormatReader>,
    track: Track,
    /// Whether any has had sound.
    has_begun: bool,
    damaged: usize,
}

struct Track {
    id: u32,
    decoder: Box<dyn AudioDecoder>,
    seconds: Option<f64>,
}

pub(super) fn open(name: PathBuf, source: Box<dyn MediaSource>) -> Result<Audio> {
    let stream = MediaSourceStream::new(source, Default::default());
    let reader = get_probe().probe(&Default::default(), stream, Default::default(), Default::default());
    let unreadable = |fault| Error::file(&name, format!("it cannot be read as WAV, MP3, FLAC, Ogg or M4A: {fault}"));
    let reader = reader.map_err(unreadable)?;
    let track = Track::of(&*reader).map_err(|reason| Error::file(&name, reason))?;
    let seconds = track.seconds;
    let mut packets = Packets { name: name.clone(), reader, track, has_begun: false, damaged: 0 };
    let next = move || packets.next().map_err(|reason| Error::file(&packets.name, reason)).transpose();
    Ok(Audio { name, chunks: Box::new(std::iter::from_fn(next).fuse()), seconds })
}

impl Track {
    fn of(reader: &dyn FormatReader) -> Result<Self, String> {
        let track = reader.default_track(TrackType::Audio).ok_or("it has no sound")?;
        let codec = track.codec_params.as_ref().and_then(|own| own.audio()).ok_or("its codec is not known")?;
        let decoder = get_codecs().make_audio_decoder(codec, &Default::default()).map_err(|fault| {
            let cause = if codec.codec == CODEC_ID_OPUS { "it is Opus".into() } else { fault.to_string() };
            format!("its sound cannot be decoded: {cause}. Convert it to FLAC or MP3")
        })?;
        let seconds = track.num_frames.zip(codec.sample_rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
        Ok(Self { id: track.id, decoder, seconds: seconds.filter(|own| own.is_normal()) })
    }
}

impl Packets {
    fn next(&mut self) -> Result<Option<Chunk>, String> {
        loop {
            let mut packet = match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track.id => packet,
                Ok(Some(_)) => continue,
                // An Ogg file may hold one stream after another.
                Err(Fault::ResetRequired) => {
                    self.track = Track::of(&*self.reader)?;
                    continue;
                }
                Ok(None) => return self.end(),
                Err(Fault::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                    // A recorder that writes to a pipe, or is stopped, leaves no true length in the header.
                    log::warn!("{}: it ends before its header says", self.name.display());
                    return self.end();
                }
                Err(fault) => return Err(format!("it is damaged: {fault}")),
            };
            // All past the stated length would be trimmed, and an MP3's is often a guess, or that of its first part.
            packet.trim_end = Default::default();
            match self.track.decoder.decode(&packet) {
                Ok(sound) => {
                    let (mut all, channels) = (Vec::<f32>::new(), sound.spec().channels().count().max(1));
                    sound.copy_to_vec_interleaved(&mut all);
                    self.has_begun |= !all.is_empty();
                    let samples = all.chunks(channels).map(|own| own.iter().sum::<f32>() / channels as f32).collect();
                    return Ok(Some(Chunk { samples, rate: sound.spec().rate() }));
                }
                Err(Fault::DecodeError(_) | Fault::IoError(_)) => self.damaged += 1,
                Err(fault) => return Err(format!("its sound cannot be decoded: {fault}")),
            }
        }
    }

    fn end(&self) -> Result<Option<Chunk>, String> {
        match (self.has_begun, self.damaged) {
            (false, 0) => {
                return Err(
                    "by its header it has no samples. If a recorder left that unfinished, convert the file".into()
                );
            }
            (false, _) => return Err("it is damaged: none of its sound can be decoded".into()),
            (true, 0) => {}
            (true, count) => log::warn!("{}: {count} damaged packets were left out", self.name.display()),
        }
        Ok(None)
    }
}
