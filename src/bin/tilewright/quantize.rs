//! `tilewright quantize`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use serde_json::json;
use tilewright::{Gpu, Quantization, QuantizeReport, QuantizedLayer, Quantizer, Ranges};

use crate::files::{self, has_extension};
use crate::model::progress_bar;
use crate::{Result, tensors};

const WORST_LAYERS: usize = 5;

#[derive(Args)]
pub struct Quantize {
    /// An ONNX file
    model: PathBuf,
    /// What to make of it
    #[arg(long, value_enum)]
    to: To,
    /// Samples: an npz or safetensors file with an array for each input, whose first axis counts them, or a folder of such files
    #[arg(long, value_name = "FILE|FOLDER", required_if_eq("to", "int8"))]
    calibration: Option<PathBuf>,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// How int8 chooses the range of each activation [default: least-error]
    #[arg(long, value_enum)]
    ranges: Option<Method>,
    /// Choose each range to hold so many percent of the numbers, such as 99.999
    #[arg(long, value_name = "PERCENT")]
    percentile: Option<f32>,
    /// A layer stays float if it alone gives an output a larger error [default: 0.05 for int8, 0.1 for q4]
    #[arg(long, value_name = "SHARE", requires = "calibration")]
    tolerance: Option<f32>,
    /// Print one JSON document, with every layer
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum To {
    /// Weights and activations of 8 bits
    Int8,
    /// Weights of 4 bits
    Q4,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    MinMax,
    /// At 99.999, or at --percentile
    Percentile,
    LeastError,
}

impl Quantize {
    pub fn run(self, open: impl FnOnce() -> tilewright::Result<Gpu>, out: &mut impl Write) -> Result {
        files::check_folder(&self.output)?;
        if self.percentile.is_some() && self.ranges.is_some_and(|own| own != Method::Percentile) {
            return Err("--percentile does not go with those --ranges".into());
        }
        let ranges = self.percentile.map(Ranges::Percentile).or(self.ranges.map(|own| match own {
            Method::MinMax => Ranges::MinMax,
            Method::Percentile => Ranges::Percentile(99.999),
            Method::LeastError => Ranges::LeastError,
        }));
        if ranges.is_some() && self.to == To::Q4 {
            return Err("--ranges and --percentile are for int8, since q4 leaves the activations as they are".into());
        }
        let mut quantizer =
            Quantizer::open(&self.model, if self.to == To::Q4 { Quantization::Q4 } else { Quantization::Int8 })?;
        for path in self.calibration.as_deref().map(sample_files).transpose()?.unwrap_or_default() {
            if path.canonicalize().is_ok_and(|own| self.output.canonicalize().is_ok_and(|output| own == output)) {
                return Err(format!("{}: the result would overwrite the samples", path.display()).into());
            }
            let arrays = tensors::read_as_declared(&path, quantizer.model().inputs())?;
            let added = quantizer.add_samples(&Vec::from_iter(arrays.iter().map(|(name, own)| (name.as_str(), own))));
            added.map_err(|error| format!("{}: {error}", path.display()))?;
        }
        ranges.into_iter().for_each(|own| quantizer.set_ranges(own));
        self.tolerance.into_iter().for_each(|own| quantizer.set_tolerance(own));
        quantizer.on_progress(progress_bar());
        let report = quantizer.write(&open()?, &self.output)?;
        if self.json { Ok(writeln!(out, "{}", document(&report))?) } else { self.print(&report, out) }
    }

    fn print(&self, report: &QuantizeReport, out: &mut impl Write) -> Result {
        let (QuantizeReport { bytes_before, bytes_after, layers, .. }, aside) = (report, report.samples_kept_aside);
        let quantized = layers.iter().filter(|own| own.is_quantized).count();
        writeln!(out, "{}: {}", self.model.display(), HumanBytes(*bytes_before))?;
        writeln!(
            out,
            "{}: {}, with {quantized} of {} layers quantised",
            self.output.display(),
            HumanBytes(*bytes_after),
            layers.len()
        )?;
        if aside > 0 {
            writeln!(out, "\nThe error of each output, on the samples that were kept aside ({aside}):")?;
        }
        for (name, error) in &report.output_errors {
            writeln!(out, "{:>8.2}%  {}", 100.0 * error, name.escape_debug())?;
        }
        writeln!(
            out,
            "\nThe worst layers, by the error {}:",
            if aside > 0 { "that each alone gives" } else { "of their weights" }
        )?;
        for QuantizedLayer { name, error, is_quantized, .. } in
            layers.iter().take(WORST_LAYERS.max(layers.len() - quantized))
        {
            writeln!(
                out,
                "{:>8.2}%  {}{}",
                100.0 * error,
                name.escape_debug(),
                if *is_quantized { "" } else { " (stays float)" }
            )?;
        }
        Ok(())
    }
}

fn document(report: &QuantizeReport) -> serde_json::Value {
    let outputs = report.output_errors.iter().map(|(name, error)| json!({ "name": name, "error": error }));
    let layers =
        report.layers.iter().map(|own| json!({ "name": own.name, "error": own.error, "quantized": own.is_quantized }));
    json!({
        "bytes_before": report.bytes_before,
        "bytes_after": report.bytes_after,
        "samples_kept_aside": report.samples_kept_aside,
        "outputs": Vec::from_iter(outputs),
        "layers": Vec::from_iter(layers),
    })
}

/// Those of a folder in the order of their names, without the hidden files that systems leave there.
fn sample_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = path.read_dir().and_then(|all| all.map(|own| Ok(own?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = entries.map_err(|error| format!("{}: {error}", path.display()))?;
    paths.retain(|own| {
        has_extension(own, &["npy", "npz", "safetensors"])
            && !own.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    if paths.is_empty() {
        Err(format!("{}: it has no npy, npz or safetensors file", path.display()).into())
    } else {
        Ok(paths)
    }
}
