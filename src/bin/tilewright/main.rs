//! The `tilewright` command. It uses the library's public API alone.

#![deny(clippy::print_stderr, clippy::print_stdout, reason = "they panic if the stream is closed or full")]

#[macro_use]
mod console;

mod answer;
mod bench;
mod chat;
mod check;
mod classify;
mod demo;
mod devices;
mod embed;
mod files;
mod finetune;
mod generate;
mod info;
mod inspect;
mod language;
mod model;
mod numpy;
mod profile;
mod quantize;
mod run;
mod samples;
mod sampling;
#[cfg(feature = "serve")]
mod serve;
mod subject;
mod tensors;
mod transcribe;
mod tune;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use self::devices::{Devices, mention_if_software};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An idle GPU slows its clock, so it is kept busy for this long before it is timed.
const WARM_UP: Duration = Duration::from_millis(1500);

/// Runs neural networks on any GPU.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    devices: Devices,
}

#[derive(Subcommand)]
enum Command {
    /// Stream a language model's answer to a prompt
    Generate(generate::Generate),
    /// Talk with a language model
    Chat(language::Speaker),
    /// Serve language models, embedders, rerankers and transcribers by OpenAI's API
    #[cfg(feature = "serve")]
    Serve(serve::Serve),
    /// Train a LoRA for a language model, or a text classifier, on a file of examples
    Finetune(finetune::Finetune),
    /// Run an ONNX model on inputs from files
    Run(run::Run),
    /// Write a smaller and faster copy of an ONNX model, in 8 or 4 bits
    Quantize(quantize::Quantize),
    /// Show a model's inputs, outputs, operators and weights, and whether it can run
    Inspect(inspect::Inspect),
    /// Turn texts into normalised vectors
    Embed(embed::Embed),
    /// Score how well each document answers a query
    Rerank(classify::Rerank),
    /// Give each text or image its labels
    Classify(classify::Classify),
    /// Find the names of people, places and the like in each text
    Entities(classify::Texts),
    /// Turn speech into text or subtitles
    Transcribe(transcribe::Transcribe),
    /// List the adapters, with their features, limits and kernel paths
    Info {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Classify handwritten digits with a small built-in network
    Demo,
    /// Time a model, or the kernels
    Bench(bench::Bench),
    /// Find the fastest kernels on this device, for it as a whole or for a model, and store them
    Tune(tune::Tune),
    /// Show where a model's time goes, dispatch by dispatch
    Profile(profile::Profile),
    /// Compare a sample of every kernel, or each dispatch of a model, with the host's reference
    Check(check::Check),
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("tilewright=warn")).init();
    match run(Arguments::parse(), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            note!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, devices }: Arguments, out: &mut impl Write) -> Result {
    let (open, portable) = (|| devices.open(), devices.portable);
    match command {
        Command::Generate(generate) => generate.run(&devices, out),
        Command::Chat(speaker) => chat::run(speaker, &devices, out),
        #[cfg(feature = "serve")]
        Command::Serve(serve) => serve.run(devices),
        Command::Finetune(finetune) => finetune.run(&devices, out),
        Command::Run(run) => run.run(open, out),
        Command::Quantize(quantize) => quantize.run(open, out),
        Command::Inspect(inspect) => inspect.run(&devices, out),
        Command::Embed(embed) => embed.run(&open()?, out),
        Command::Rerank(rerank) => classify::rerank(rerank, &open()?, out),
        Command::Classify(texts) => classify::classify(texts, &open()?, out),
        Command::Entities(texts) => classify::entities(texts, &open()?, out),
        Command::Transcribe(transcribe) => transcribe.run(open, out),
        Command::Info { json } => {
            let adapters = info::adapters(&devices.options(0)?)?;
            adapters.iter().filter(|adapter| adapter.selected).for_each(mention_if_software);
            if json { info::json(&adapters, portable, out) } else { info::table(&adapters, out) }
        }
        Command::Demo => demo::run(&open()?, out),
        Command::Bench(bench) => bench.run(&devices, out),
        Command::Tune(tune) => tune.run(&devices, out),
        Command::Profile(profile) => profile.run(&devices, out),
        Command::Check(check) => check.run(&devices, out),
    }
}

/// Sets an option if its flag was given.
fn with<O, T>(options: O, flag: Option<T>, set: impl Fn(O, T) -> O) -> O {
    flag.into_iter().fold(options, set)
}
