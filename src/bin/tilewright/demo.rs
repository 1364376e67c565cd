//! `tilewright demo`: a small trained network on images that it has never seen.

use std::io::Write;
use std::time::Instant;

use tilewright::{DType, Gpu, Graph, Weights};

use crate::Result;

/// Written by `examples/train_digits.rs`.
const DIGITS: &[u8] = include_bytes!("digits.safetensors");
const CREDIT: &str = "UCI handwritten digits, by E. Alpaydin and C. Kaynak (CC BY 4.0)";
const SIDE: usize = 8;
const SHOWN: usize = 4;

pub fn run(gpu: &Gpu, out: &mut impl Write) -> Result {
    let file = Weights::from_bytes(DIGITS)?;
    let (images, labels) = (file.get("images")?.read()?.cast(DType::F32), file.get("labels")?.read()?);

    let g = Graph::new();
    let weight = |name| file.get(name).map(|weight| g.constant(weight));
    let x = g.input("images", DType::F32, images.shape());
    let hidden = (x.matmul(weight("hidden.weight")?) + weight("hidden.bias")?).relu();
    let chances = (hidden.matmul(weight("output.weight")?) + weight("output.bias")?).softmax(-1);
    g.output("digit", chances.argmax(-1));
    g.output("chance", chances.max(-1));
    let mut session = gpu.compile(g)?;

    let mut timed = || {
        let start = Instant::now();
        session.run(&[("images", &images)]).map(|outputs| (outputs, start.elapsed().as_secs_f64() * 1e3))
    };
    let ((_, first), (outputs, warm)) = (timed()?, timed()?);
    let (digits, chances, labels) =
        (outputs["digit"].as_slice::<i64>()?, outputs["chance"].as_slice::<f32>()?, labels.as_slice::<i64>()?);

    let pixels = images.as_slice::<f32>()?;
    let mut line = |cell: &dyn Fn(usize) -> String| {
        let cells: String = (0..SHOWN).map(|image| format!("  {:<17}", cell(image))).collect();
        writeln!(out, "{}", cells.trim_end())
    };
    for row in 0..SIDE {
        line(&|image| pixels[(image * SIDE + row) * SIDE..][..SIDE].iter().map(|&ink| shade(ink)).collect())?;
    }
    line(&|image| format!("label {}", labels[image]))?;
    line(&|image| format!("predicted {} {:.0}%", digits[image], 100.0 * chances[image]))?;

    let (right, count) = (digits.iter().zip(labels).filter(|(digit, label)| digit == label).count(), labels.len());
    writeln!(out, "\naccuracy  {:.1}% ({right} of {count} held-out images)", 100.0 * right as f64 / count as f64)?;
    writeln!(out, "adapter   {}", gpu.adapter())?;
    writeln!(
        out,
        "time      {warm:.2} ms for all {count}, after {first:.0} ms for the first run, which compiles the shaders"
    )?;
    Ok(writeln!(out, "data      {CREDIT}")?)
}

/// Two characters, so that a pixel is about square.
fn shade(ink: f32) -> &'static str {
    ["  ", "░░", "▒▒", "▓▓", "██"][(ink * 4.0).round() as usize]
}
