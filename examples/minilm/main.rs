//! A pretrained sentence encoder on the graph API:
//! `cargo run --release --example minilm -- "A cat sleeps." "A kitten naps." "Rates rose."`

mod model;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use tilewright::{AdapterKind, Gpu, GpuOptions, Input, Repository, Session, Tensor, Weights};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The length at which sentence-transformers cuts this model's texts.
const MOST_TOKENS: usize = 256;
const BATCH: usize = 32;

/// Prints how alike texts are in meaning, by sentence-transformers/all-MiniLM-L6-v2.
#[derive(Parser)]
struct Arguments {
    /// The texts to compare
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<String>,
    /// Print a JSON list of the texts' mean-pooled, normalised vectors instead
    #[arg(long)]
    json: bool,
    /// Use no optional feature, WebGPU's default limits, and every runtime check
    #[arg(long)]
    portable: bool,
    /// A folder with model.safetensors and tokenizer.json, or a name on the hub
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// Also time each batch, from host to host, on stderr
    #[arg(long)]
    time: bool,
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("off")).init();
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::with_options(&GpuOptions::default().portable(arguments.portable))?;
    if gpu.adapter().kind == AdapterKind::Software {
        eprintln!("note: {} is a software adapter, so this is slow.", gpu.adapter().name);
    }
    let bar = indicatif::ProgressBar::no_length();
    let mut repository = Repository::new(&arguments.model).on_progress(move |progress| {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    });
    let tokenizer = tokenizer(&repository.file("tokenizer.json")?)?;
    let weights = Weights::open(repository.file("model.safetensors")?)?;
    let mut session = gpu.compile_source(move |request| model::graph(&weights, request));

    let mut vectors: Vec<Vec<f32>> = Vec::new();
    for texts in arguments.texts.chunks(BATCH) {
        let encodings = tokenizer.encode_batch(texts.to_vec(), true)?;
        for (index, _) in encodings.iter().enumerate().filter(|(_, encoding)| !encoding.get_overflowing().is_empty()) {
            eprintln!("note: only the first {MOST_TOKENS} tokens of text {} are read.", vectors.len() + index + 1);
        }
        let shape = [texts.len(), encodings[0].len()];
        let stacked =
            |row: fn(&Encoding) -> &[u32]| Tensor::new(shape, encodings.iter().map(row).collect::<Vec<_>>().concat());
        let (ids, mask) = (stacked(Encoding::get_ids)?, stacked(Encoding::get_attention_mask)?);
        let inputs: [(&str, &dyn Input); 2] = [("ids", &ids), ("mask", &mask)];
        vectors.extend(session.run(&inputs)?["vectors"].as_slice()?.chunks(model::WIDTH).map(<[f32]>::to_vec));
        if arguments.time {
            let (time, dispatches) = (median_time(&mut session, &inputs)?, session.plan(&inputs)?.dispatch_count());
            eprintln!("{shape:?} tokens take {time:.2?} in {dispatches} dispatches on {}", gpu.adapter());
        }
    }
    let report =
        if arguments.json { serde_json::to_string(&vectors)? } else { similarities(&arguments.texts, &vectors) };
    Ok(writeln!(std::io::stdout(), "{report}")?)
}

fn tokenizer(path: &Path) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_file(path).map_err(|error| format!("{}: {error}", path.display()))?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams { max_length: MOST_TOKENS, ..TruncationParams::default() }))?;
    Ok(tokenizer)
}

/// A table of the cosine of each pair.
fn similarities(texts: &[String], vectors: &[Vec<f32>]) -> String {
    let mut table: String = (1..=texts.len()).fold("   ".into(), |header, number| format!("{header}{number:>7}"));
    for (row, (text, a)) in texts.iter().zip(vectors).enumerate() {
        let cells: String =
            vectors.iter().map(|b| format!("{:>7.3}", a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>())).collect();
        table += &format!("\n{:>3}{cells}  {:.60}", row + 1, text.replace(char::is_control, " "));
    }
    table
}

fn median_time(session: &mut Session, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || begun.elapsed() < Duration::from_secs(3) {
        let start = Instant::now();
        session.run(inputs)?;
        times.push(start.elapsed());
    }
    // The first half warms the GPU up.
    let mut warm = times.split_off(times.len() / 2);
    warm.sort();
    Ok(warm[warm.len() / 2])
}
