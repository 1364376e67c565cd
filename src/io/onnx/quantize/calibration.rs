//! Runs the samples, and gathers on the device what each layer's input is like.

use super::Quantization;
use super::document::Document;
use super::layers::{Kind, Layer};
use super::ranges::{Histogram, Ranges};
use super::rewrite::Rewrite;
use super::samples::{Runs, Sample, run};
use crate::{CustomKernel, DType, Error, KernelCall, LoadOptions, Result, Value};

const BINS: usize = 2048;
/// The threads of the histogram's workgroup, and the most numbers that one call of it takes.
const THREADS: usize = 256;
const PIECE: usize = 1 << 23;

/// What is known of a layer's input.
#[derive(Clone)]
pub(super) enum Observed {
    Nothing,
    /// The scale and the zero point of its 8 bits.
    Range(f32, i8),
    /// The sum of the squares of each channel.
    Squares(Vec<f32>),
}

type Observe = dyn for<'g> Fn(usize, Value<'g>) -> Value<'g> + Send + Sync;

struct Observer<'a, 'r> {
    document: &'a Document,
    tensors: Vec<&'a str>,
    samples: &'a [&'a Sample],
    runs: &'a mut Runs<'r>,
}

/// One for each layer.
pub(super) fn gather(
    document: &Document,
    layers: &[Layer],
    (to, ranges): (Quantization, Ranges),
    samples: &[&Sample],
    runs: &mut Runs<'_>,
) -> Result<Vec<Observed>> {
    let is_observed = |layer: &Layer| match layer.kind {
        _ if samples.is_empty() => false,
        Kind::Linear(_) => true,
        Kind::Conv => to == Quantization::Int8,
        Kind::Table => false,
    };
    let mut tensors = Vec::from_iter(layers.iter().filter(|own| is_observed(own)).map(|own| own.input.as_str()));
    tensors.sort_unstable();
    tensors.dedup();
    let mut observer = Observer { document, tensors, samples, runs };
    let observed = match to {
        _ if observer.tensors.is_empty() => Vec::new(),
        Quantization::Int8 => observer.ranges(ranges)?,
        Quantization::Q4 => observer.squares()?,
    };
    let of_layer = |layer: &Layer| observer.tensors.binary_search(&&*layer.input).ok().filter(|_| is_observed(layer));
    Ok(layers.iter().map(|layer| of_layer(layer).map_or(Observed::Nothing, |own| observed[own].clone())).collect())
}

impl Observer<'_, '_> {
    /// What `observe` makes of each tensor by its number, joined over the samples.
    fn round(&mut self, observe: Box<Observe>, join: fn(f64, f64) -> f64) -> Result<Vec<Vec<f64>>> {
        let rewrite = Rewrite::observing(self.document, &self.tensors);
        let options = LoadOptions::default().operator(Rewrite::OBSERVE, move |node| {
            Ok(vec![observe(node.int("number")?.unwrap_or(0) as usize, node.input(0)?.cast(DType::F32))])
        });
        let mut session = self.runs.gpu.load_with(&self.document.model_of(&rewrite)?, &options)?;
        let mut totals = vec![Vec::new(); self.tensors.len()];
        self.runs.round(self.samples.len(), |sample| {
            let outputs = run(&mut session, self.samples[sample], None)?;
            for ((port, total), tensor) in rewrite.graph.outputs.iter().zip(&mut totals).zip(&self.tensors) {
                let numbers = outputs[port.name.as_str()].cast(DType::F64);
                let numbers = numbers.as_f64_slice()?;
                if !numbers.iter().all(|own| own.is_finite()) {
                    return Err(Error::input("samples", format!("one gives {tensor:?} numbers that are not finite")));
                }
                total.resize(numbers.len(), 0.0);
                total.iter_mut().zip(numbers).for_each(|(total, &own)| *total = join(*total, own));
            }
            Ok(())
        })?;
        Ok(totals)
    }

    fn squares(&mut self) -> Result<Vec<Observed>> {
        let totals =
            self.round(Box::new(|_, x| (x * x).reshape([x.len() / x.dim(-1), x.dim(-1)]).sum(0)), |a, b| a + b)?;
        Ok(totals.into_iter().map(|own| Observed::Squares(own.into_iter().map(|sum| sum as f32).collect())).collect())
    }

    /// The first round finds the extremes, and the second counts the numbers in bins between those.
    fn ranges(&mut self, method: Ranges) -> Result<Vec<Observed>> {
        let extremes = self.round(
            Box::new(|_, x| x.graph().concat(0, [-x.min(..), x.max(..)].map(|own| own.maximum(0.0).reshape([1])))),
            f64::max,
        )?;
        let ranges = Vec::from_iter(extremes.iter().map(|own| [-own[0] as f32, own[1] as f32]));
        let counts = match method {
            Ranges::MinMax => vec![Vec::new(); ranges.len()],
            _ => {
                let source = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/calibration/histogram.wgsl"));
                let (kernel, ranges) = (CustomKernel::new("histogram", source)?, ranges.clone());
                self.round(Box::new(move |number, x| histogram(&kernel, x, ranges[number])), |a, b| a + b)?
            }
        };
        let chosen = ranges.into_iter().zip(counts).map(|(range, counts)| method.choose(&Histogram { range, counts }));
        Ok(chosen.map(|(scale, zero)| Observed::Range(scale, zero)).collect())
    }
}

fn histogram<'g>(kernel: &CustomKernel, x: Value<'g>, [least, most]: [f32; 2]) -> Value<'g> {
    let (g, all, per_unit) = (x.graph(), x.reshape([x.len()]), (BINS as f32 / (most - least)).min(f32::MAX));
    let of_piece = |start: usize| {
        let piece = all.slice(0, start..start + PIECE);
        let call =
            KernelCall::new([BINS], [piece.len().div_ceil(THREADS)]).set("start", least).set("per_unit", per_unit);
        g.kernel(kernel, &[piece], &call)
    };
    (0..x.len()).step_by(PIECE).map(of_piece).fold(g.zeros(DType::U32, [BINS]), |total, own| total + own)
}
