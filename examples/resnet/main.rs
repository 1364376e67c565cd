//! Says what a photo shows, with a pretrained ResNet-50 that is built from the graph API.
//!
//! ```sh
//! cargo run --release --example resnet -- photo.jpg
//! ```

mod model;

use std::path::{Path, PathBuf};

use clap::Parser;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use indicatif::ProgressBar;
use tilewright::{DType, Gpu, Graph, Repository, Tensor, Weights};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIDE: u32 = 224;
/// The photo is scaled to this, and its middle is kept.
const SCALED_SIDE: u32 = 256;

#[derive(Parser)]
struct Arguments {
    /// A JPEG or PNG file
    photo: PathBuf,
    /// A ResNet with bottleneck blocks, as transformers saves it: a folder, or a name on the hub
    #[arg(long, default_value = "microsoft/resnet-50")]
    model: PathBuf,
}

fn main() {
    if let Err(error) = run(&Arguments::parse()) {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

fn run(Arguments { photo, model }: &Arguments) -> Result {
    let pixels = read(photo).map_err(|error| format!("{}: {error}", photo.display()))?;
    let bar = ProgressBar::no_length();
    let mut repository = Repository::new(model).on_progress(move |progress| {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    });
    let config: serde_json::Value = serde_json::from_slice(&std::fs::read(repository.file("config.json")?)?)?;
    let weights = Weights::open(repository.file("model.safetensors")?)?;

    let g = Graph::new();
    let (chances, classes) =
        model::logits(&weights, g.input("pixels", DType::U8, pixels.shape()))?.softmax(-1).top_k(-1, 5);
    g.output("chances", chances);
    g.output("classes", classes);
    let outputs = Gpu::new()?.compile(g)?.run(&[("pixels", &pixels)])?;

    for (chance, class) in outputs["chances"].as_slice::<f32>()?.iter().zip(outputs["classes"].as_slice::<i64>()?) {
        println!("{:5.1}%  {}", 100.0 * chance, config["id2label"][class.to_string()].as_str().unwrap_or("?"));
    }
    Ok(())
}

/// `[1, height, width, 3]`, turned the way that the camera was held.
fn read(photo: &Path) -> Result<Tensor> {
    let mut decoder = ImageReader::open(photo)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let margin = (SCALED_SIDE - SIDE) / 2;
    let middle =
        image.resize_to_fill(SCALED_SIDE, SCALED_SIDE, FilterType::CatmullRom).crop_imm(margin, margin, SIDE, SIDE);
    Ok(Tensor::new([1, SIDE as usize, SIDE as usize, 3], middle.into_rgb8().into_raw())?)
}
