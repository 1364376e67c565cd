//! Draws the log-mel spectrogram that Whisper listens to, for the first 30 seconds of a WAV file.
//!
//! ```sh
//! cargo run --release --example whisper -- speech.wav spectrogram.png
//! ```

use std::path::{Path, PathBuf};

use clap::Parser;
use symphonia::core::audio::SampleBuffer;
use symphonia::core::errors::Error;
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{get_codecs, get_probe};
use tilewright::{Border, DType, Gpu, Graph, Mel, Taper, Tensor, Value};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const SECONDS: usize = 30;
const SAMPLE_RATE: usize = 16_000;
const FRAME: usize = 400;
const HOP: usize = 160;
/// No recording has more samples in a second.
const HIGHEST_RATE: u32 = 768_000;

#[derive(Parser)]
struct Arguments {
    /// A WAV file, at any sample rate and with any number of channels. Only its first 30 seconds count
    sound: PathBuf,
    /// The PNG file to write
    picture: PathBuf,
    /// Whisper large-v3 takes 128
    #[arg(long, default_value_t = 80, value_parser = clap::value_parser!(u16).range(1..))]
    bands: u16,
    /// Also print the features, as a JSON list for each band
    #[arg(long)]
    json: bool,
}

fn main() {
    if let Err(error) = run(&Arguments::parse()) {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

fn run(Arguments { sound, picture, bands, json }: &Arguments) -> Result {
    let (samples, share_heard) = read(sound).map_err(|error| format!("{}: {error}", sound.display()))?;

    let g = Graph::new();
    let features = log_mel(resampled(g.input("samples", DType::F32, samples.shape())), usize::from(*bands));
    let frames = (features.dim(1) as f64 * share_heard).ceil() as usize;
    g.output("features", features);
    g.output("pixels", painted(features.slice(1, ..frames)));
    let outputs = Gpu::new()?.compile(g)?.run(&[("samples", &samples)])?;

    let (pixels, format) = (outputs["pixels"].as_bytes(), image::ColorType::Rgb8);
    image::save_buffer(picture, pixels, frames as u32, u32::from(*bands), format)
        .map_err(|error| format!("{}: {error}", picture.display()))?;
    if *json {
        let features = &outputs["features"];
        println!("{}", serde_json::json!(features.as_slice::<f32>()?.chunks(features.shape()[1]).collect::<Vec<_>>()));
    }
    Ok(())
}

/// `[bands, frames]`, over a range of 2.
fn log_mel(samples: Value<'_>, bands: usize) -> Value<'_> {
    let g = samples.graph();
    let centred = samples.pad(0, FRAME / 2, FRAME / 2 - 1, Border::Reflect);
    let spectra = centred.stft(g.taper(Taper::Hann, FRAME, true), HOP);
    let [re, im] = [0, 1].map(|part| spectra.slice(2, part..=part).squeeze(2));
    let mel = (re * re + im * im).matmul(g.mel_filters(FRAME, &Mel::new(bands, SAMPLE_RATE as f32)));
    let log10 = mel.maximum(1e-10).log() * std::f32::consts::LOG10_E;
    ((log10.maximum(log10.max(..) - 8.0) + 4.0) * 0.25).transpose(0, 1)
}

/// Changes the sample rate by dropping the highest frequencies, or by adding silent ones.
fn resampled(samples: Value<'_>) -> Value<'_> {
    match (samples.dim(0), SECONDS * SAMPLE_RATE) {
        (given, wanted) if given == wanted => samples,
        (given, wanted) => samples.rfft(0).irfft(0, wanted) * (wanted as f64 / given as f64),
    }
}

/// From black through red and yellow to white, with the low bands at the bottom.
fn painted(features: Value<'_>) -> Value<'_> {
    let heat = (features.step_by(0, -1) - features.max(..) + 2.0) * 1.5;
    let channels = features.graph().arange(3).cast(DType::F32);
    ((heat.unsqueeze(2) - channels).clamp(0.0, 1.0) * 255.0).cast(DType::U8)
}

/// Exactly 30 seconds of one channel, and the share of them that is not padding.
fn read(sound: &Path) -> Result<(Tensor, f64)> {
    let source = MediaSourceStream::new(Box::new(std::fs::File::open(sound)?), Default::default());
    let probed = get_probe().format(&Default::default(), source, &Default::default(), &Default::default());
    let mut reader = probed.map_err(|error| format!("it is not a whole WAV file of plain samples ({error})"))?.format;
    let settings = &reader.default_track().ok_or("it has no sound")?.codec_params;
    let (mut decoder, rate) = (get_codecs().make(settings, &Default::default())?, settings.sample_rate.unwrap_or(0));
    if !(1..=HIGHEST_RATE).contains(&rate) {
        return Err(format!("its sample rate of {rate} Hz is not from 1 to {HIGHEST_RATE}").into());
    }
    let (len, mut samples) = (SECONDS * rate as usize, Vec::new());
    while samples.len() <= len {
        let decoded = match reader.next_packet() {
            Err(Error::IoError(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => break,
            packet => decoder.decode(&packet?)?,
        };
        let (channels, mut packet) =
            (decoded.spec().channels.count(), SampleBuffer::new(decoded.capacity() as u64, *decoded.spec()));
        packet.copy_interleaved_ref(decoded);
        samples.extend(packet.samples().chunks(channels).map(|all| all.iter().sum::<f32>() / channels as f32));
    }
    if samples.is_empty() || !samples.iter().all(|sample| sample.is_finite()) {
        return Err("it has no samples, or one that is not a number".into());
    }
    if samples.len() > len {
        eprintln!("note: only the first {SECONDS} seconds are used.");
    }
    let share_heard = samples.len().min(len) as f64 / len as f64;
    samples.resize(len, 0.0);
    Ok((Tensor::new([len], samples)?, share_heard))
}
