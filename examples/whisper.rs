//! Draws the log-mel spectrogram that Whisper listens to, for the first 30 seconds of a WAV file.
//!
//! ```sh
//! cargo run --release --example whisper -- speech.wav spectrogram.png
//! ```

use std::path::{Path, PathBuf};

use clap::Parser;
use hound::{SampleFormat, WavReader};
use tilewright::{Border, DType, Gpu, Graph, Mel, Taper, Tensor, Value};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const SECONDS: usize = 30;
const SAMPLE_RATE: usize = 16_000;
const FRAME: usize = 400;
const HOP: usize = 160;
/// No recording has more samples in a second.
const HIGHEST_RATE: usize = 768_000;

#[derive(Parser)]
struct Arguments {
    /// A WAV file, at any sample rate and with any number of channels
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
    let frames = (features.dim(1) as f64 * share_heard).ceil().max(1.0) as usize;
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
    let spectra = centred.stft(g.window(Taper::Hann, FRAME, true), HOP);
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
    let mut reader = WavReader::open(sound)?;
    let spec = reader.spec();
    let (rate, channels) = (spec.sample_rate as usize, usize::from(spec.channels));
    if !(1..=HIGHEST_RATE).contains(&rate) {
        return Err(format!("its sample rate of {rate} Hz is not from 1 to {HIGHEST_RATE}").into());
    }
    let (len, scale) = (SECONDS * rate, 2_f32.powi(1 - i32::from(spec.bits_per_sample)));
    let interleaved: hound::Result<Vec<f32>> = match spec.sample_format {
        SampleFormat::Float => reader.samples().take(len * channels).collect(),
        SampleFormat::Int => reader.samples::<i32>().take(len * channels).map(|own| Ok(own? as f32 * scale)).collect(),
    };
    let mut samples: Vec<f32> =
        interleaved?.chunks(channels).map(|all| all.iter().sum::<f32>() / channels as f32).collect();
    let share_heard = samples.len() as f64 / len as f64;
    samples.resize(len, 0.0);
    Ok((Tensor::new([len], samples)?, share_heard))
}
