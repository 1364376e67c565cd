//! How far quantising moves a model's outputs.

use super::document::Document;
use super::rewrite::{Rewrite, Rounded};
use super::samples::{Runs, Sample, run};
use crate::{DType, LoadOptions, OnnxModel, Outputs, Result, Tensor};

/// Each layer takes a run of each of so many samples.
const SAMPLES_FOR_EACH_LAYER: usize = 4;

/// The sums that an output's error is made of.
#[derive(Clone, Copy, Default)]
struct Difference {
    lost: f64,
    whole: f64,
    is_of_floats: bool,
}

impl Difference {
    fn add(&mut self, got: &Tensor, expected: &Tensor) -> Result<()> {
        self.is_of_floats = expected.dtype().is_float();
        // An output of another shape is wrong throughout.
        let fits = got.shape() == expected.shape();
        let [got, expected] = [got, expected].map(|own| own.cast(DType::F64));
        let (got, expected) = (got.as_f64_slice()?, expected.as_f64_slice()?);
        for (place, own) in expected.iter().enumerate().filter(|(_, own)| own.is_finite()) {
            let (got, size) = (
                fits.then(|| got[place]).filter(|got| got.is_finite()),
                if self.is_of_floats { own * own } else { 1.0 },
            );
            self.lost +=
                got.map_or(size, |got| if self.is_of_floats { (got - own).powi(2) } else { f64::from(got != *own) });
            self.whole += size;
        }
        Ok(())
    }

    fn error(self) -> f32 {
        let share = self.lost / self.whole.max(f64::MIN_POSITIVE);
        (if self.is_of_floats { share.sqrt() } else { share }) as f32
    }
}

fn add_all(differences: &mut Vec<Difference>, got: &Outputs, expected: &Outputs) -> Result<()> {
    differences.resize(expected.iter().count(), Difference::default());
    expected.iter().zip(differences).try_for_each(|((name, expected), own)| own.add(&got[name], expected))
}

/// The error of each output, by its name.
pub(super) fn of_outputs(
    models: [&OnnxModel; 2],
    samples: &[&Sample],
    runs: &mut Runs<'_>,
) -> Result<Vec<(String, f32)>> {
    let [plain, quantized] = models.map(|model| runs.gpu.load_with(model, &LoadOptions::default()));
    let (mut plain, mut quantized, mut differences) = (plain?, quantized?, Vec::new());
    runs.round(samples.len(), |own| {
        add_all(&mut differences, &run(&mut quantized, samples[own], None)?, &run(&mut plain, samples[own], None)?)
    })?;
    Ok(models[0].outputs().iter().zip(differences).map(|(port, own)| (port.name.clone(), own.error())).collect())
}

/// The largest error of an output, with each layer alone quantised. One plan serves all, since an input says which.
pub(super) fn of_each_layer(
    document: &Document,
    layers: &[Rounded],
    samples: &[&Sample],
    runs: &mut Runs<'_>,
) -> Result<Vec<f32>> {
    let (rewrite, switch) = Rewrite::switching(document, layers);
    let mut session = runs.gpu.load_with(&document.model_of(&rewrite)?, &LoadOptions::default())?;
    let mut with = |layer: i32, sample| run(&mut session, sample, Some((&switch, &Tensor::scalar(layer))));
    let samples = Vec::from_iter(samples.iter().copied().step_by(samples.len().div_ceil(SAMPLES_FOR_EACH_LAYER)));
    let (expected, mut errors) = (samples.iter().map(|own| with(-1, own)).collect::<Result<Vec<_>>>()?, Vec::new());
    runs.round(layers.len(), |layer| {
        let mut all = Vec::new();
        samples
            .iter()
            .zip(&expected)
            .try_for_each(|(own, expected)| add_all(&mut all, &with(layer as i32, own)?, expected))?;
        // A label that tips says less than the scores that it came from.
        let has_floats = all.iter().any(|own| own.is_of_floats);
        errors.push(
            all.into_iter().filter(|own| own.is_of_floats == has_floats).map(Difference::error).fold(0.0, f32::max),
        );
        Ok(())
    })?;
    Ok(errors)
}
