//! Makes a model's weights smaller, and with samples its arithmetic too.

mod accuracy;
mod calibration;
mod document;
mod layers;
mod ranges;
mod rewrite;
mod samples;
mod weights;
mod writer;

use std::fmt;
use std::path::Path;

use self::document::Document;
use self::layers::Layer;
pub use self::ranges::Ranges;
use self::rewrite::{Rewrite, Rounded};
use self::samples::{Runs, Sample};
use crate::support::progress::Listener;
use crate::{Cancel, Error, Gpu, OnnxModel, Progress, Result, Tensor};

/// What a [`Quantizer`] makes of a model. Tables of embeddings get 8 bits in either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// Matmuls and convolutions take 8-bit integers, with a scale for each of a weight's channels. It needs samples.
    Int8,
    /// The weights of matmuls get 4 bits, in blocks of 32, and those of convolutions 8. Samples say which errors matter.
    Q4,
}

/// Writes a quantised copy of an ONNX file, which ONNX Runtime runs too.
///
/// ```no_run
/// use tilewright::{Gpu, Quantization, Quantizer, Tensor};
///
/// # let images = Tensor::new([1], [0.0_f32])?;
/// let mut quantizer = Quantizer::open("model.onnx", Quantization::Int8)?;
/// quantizer.add_samples(&[("pixel_values", &images)])?;
/// let report = quantizer.write(&Gpu::new()?, "small.onnx")?;
/// println!("{} bytes, with errors of {:?}", report.bytes_after, report.output_errors);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Quantizer {
    document: Document,
    model: OnnxModel,
    to: Quantization,
    samples: Vec<Sample>,
    ranges: Ranges,
    tolerance: f32,
    cancel: Cancel,
    listener: Listener,
}

/// What came of quantising. An error is the root mean square of the differences, over that of the numbers themselves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizeReport {
    /// The model's size, with its external data.
    pub bytes_before: u64,
    /// The same of the result.
    pub bytes_after: u64,
    /// The samples that were kept aside, which is every fifth.
    pub samples_kept_aside: usize,
    /// Each output's error on those. For one of integers, it is the share that differ.
    pub output_errors: Vec<(String, f32)>,
    /// The worst first.
    pub layers: Vec<QuantizedLayer>,
}

/// A node with a weight.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// Its own, or that of its output.
    pub name: String,
    /// The largest error of an output when this alone is quantised. Without samples, it is the error of its weight.
    pub error: f32,
    /// False if that was past the [tolerance](Quantizer::set_tolerance), so that it has stayed as it was.
    pub is_quantized: bool,
}

impl Quantizer {
    /// Reads a model. Its file must not change while this lives.
    pub fn open(path: impl AsRef<Path>, to: Quantization) -> Result<Self> {
        let model = OnnxModel::open(&path)?;
        model.validate()?;
        let (document, tolerance) = (Document::open(path.as_ref())?, if to == Quantization::Int8 { 0.05 } else { 0.1 });
        let (samples, ranges, cancel) = Default::default();
        Ok(Self { document, model, to, samples, ranges, tolerance, cancel, listener: Box::new(|_| {}) })
    }

    /// The model as it is.
    pub fn model(&self) -> &OnnxModel {
        &self.model
    }

    /// Takes an array for each input, whose first axis counts the samples. That is the input's own batch, or one more axis.
    pub fn add_samples(&mut self, arrays: &[(&str, &Tensor)]) -> Result<()> {
        self.samples.extend(samples::split(arrays, self.model.inputs())?);
        Ok(())
    }

    /// How the range of each 8-bit activation is chosen.
    pub fn set_ranges(&mut self, ranges: Ranges) {
        self.ranges = ranges;
    }

    /// A layer stays as it is if it alone would give an output a larger error. That starts as 0.05 for int8, and 0.1 for q4.
    pub fn set_tolerance(&mut self, tolerance: f32) {
        self.tolerance = tolerance;
    }

    /// Lets another thread stop it between two runs, with [`Error::Cancelled`].
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.cancel = cancel.clone();
    }

    /// Calls `listener` through each of its rounds over the samples or the layers.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.listener = Box::new(listener);
    }

    /// The file appears whole or not at all. Past 2 GB, the weights lie beside it, with `.data` added to its name.
    pub fn write(&mut self, gpu: &Gpu, path: impl AsRef<Path>) -> Result<QuantizeReport> {
        let layers = self.validate(path.as_ref())?;
        let Self { document, model, to, cancel, listener, .. } = self;
        let (calibrating, aside) = samples::set_aside(&self.samples);
        let mut runs = Runs { gpu, cancel, listener };
        let inputs = calibration::gather(document, &layers, (*to, self.ranges), &calibrating, &mut runs)?;
        let mut rounded = Vec::new();
        runs.round(layers.len(), |own| Rounded::of(&layers[own], *to, &inputs[own]).map(|own| rounded.push(own)))?;

        let errors = match calibrating.is_empty() {
            true => rounded.iter().map(|own| own.weight.error).collect(),
            false => accuracy::of_each_layer(document, &rounded, &calibrating, &mut runs)?,
        };
        let is_quantized = |error: f32| calibrating.is_empty() || error <= self.tolerance;
        let chosen = Vec::from_iter(rounded.iter().zip(&errors).filter(|own| is_quantized(*own.1)).map(|own| own.0));
        if chosen.is_empty() {
            let least = errors.iter().copied().fold(f32::INFINITY, f32::min);
            return Err(Error::input(
                "tolerance",
                format!("each layer alone gives a larger error. The least is {least:.3}"),
            ));
        }
        let result = Rewrite::quantizing(document, &chosen);
        let output_errors = accuracy::of_outputs([model, &document.model_of(&result)?], &aside, &mut runs)?;
        let bytes_after = writer::write(document, &result, path.as_ref(), writer::MOST_IN_ONE_FILE)?;

        let report = |(layer, &error): (&Layer, _)| QuantizedLayer {
            name: layer.name.clone(),
            error,
            is_quantized: is_quantized(error),
        };
        let mut layers = Vec::from_iter(layers.iter().zip(&errors).map(report));
        layers.sort_by(|a, b| b.error.total_cmp(&a.error));
        Ok(QuantizeReport {
            bytes_before: document.bytes(),
            bytes_after,
            samples_kept_aside: aside.len(),
            output_errors,
            layers,
        })
    }

    /// Gives the layers that can be quantised.
    fn validate(&self, output: &Path) -> Result<Vec<Layer>> {
        writer::check_path(&self.document, output)?;
        if self.tolerance.is_nan() || self.tolerance < 0.0 {
            return Err(Error::input("tolerance", format!("it is a share, such as 0.05, and not {}", self.tolerance)));
        }
        self.ranges.validate()?;
        let layers = layers::find(&self.document, self.to)?;
        match (self.samples.len(), self.to) {
            (0, Quantization::Int8) => {
                Err(Error::input("samples", "int8 needs some, for the range of each activation"))
            }
            (1, _) => Err(Error::input("samples", "there must be at least two, since some are kept aside")),
            _ => Ok(layers),
        }
    }
}

impl fmt::Debug for Quantizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Quantizer({:?} to {:?})", self.model, self.to)
    }
}
