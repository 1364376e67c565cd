//! The inputs that a model is calibrated on, and runs of it on them.

use crate::support::progress::Listener;
use crate::{Cancel, Dim, Error, Gpu, Input, Outputs, Progress, Result, Session, Task, Tensor, TensorInfo};

/// The inputs of one run.
pub(super) type Sample = Vec<(String, Tensor)>;

/// Each array's first axis counts the samples. A model with a fixed batch takes as many at once, and any rest is left out.
/// So are arrays that are no input, such as labels.
pub(super) fn split(arrays: &[(&str, &Tensor)], inputs: &[TensorInfo]) -> Result<Vec<Sample>> {
    let mut samples: Vec<Sample> = Vec::new();
    for (number, input) in inputs.iter().enumerate() {
        let Some((_, array)) = arrays.iter().find(|own| own.0 == input.name) else {
            let names = Vec::from_iter(arrays.iter().map(|own| own.0));
            return Err(Error::input(&input.name, format!("the samples have no array for it, only {names:?}")));
        };
        let parts = parts(array, input)?;
        // A mask may have minus infinity.
        let is_spoilt = |part: &Tensor| part.scalars().any(|own| own.float().is_nan() || own.float() == f64::INFINITY);
        if let Some(place) = parts.iter().position(is_spoilt) {
            return Err(Error::input(&input.name, format!("sample {place} has numbers that are not finite")));
        }
        if number == 0 {
            samples.resize(parts.len(), Sample::new());
        }
        if parts.len() != samples.len() {
            let reason = format!("it has {} samples, but {:?} has {}", parts.len(), inputs[0].name, samples.len());
            return Err(Error::input(&input.name, reason));
        }
        samples.iter_mut().zip(parts).for_each(|(sample, part)| sample.push((input.name.clone(), part)));
    }
    Ok(samples)
}

fn parts(array: &Tensor, input: &TensorInfo) -> Result<Vec<Tensor>> {
    let refusal = || {
        Error::input(&input.name, format!("expected samples of {input}, but got {} {:?}", array.dtype(), array.shape()))
    };
    let (&count, rest) = array.shape().split_first().ok_or_else(refusal)?;
    let (batch, shape) = match input.shape.as_deref() {
        Some(dims) if dims.len() == rest.len() => (1, rest.to_vec()),
        Some(&[Dim::Fixed(batch @ 1..), ..]) => (batch, [&[batch], rest].concat()),
        _ => (1, [&[1], rest].concat()),
    };
    if count < batch || array.as_bytes().is_empty() && count > 1 << 16 || !input.admits(array.dtype(), &shape) {
        return Err(refusal());
    }
    let size = array.as_bytes().len() / count * batch;
    (0..count / batch)
        .map(|part| Tensor::from_bytes(array.dtype(), &shape, &array.as_bytes()[part * size..][..size]))
        .collect()
}

/// Those to calibrate on, and those that are kept aside.
pub(super) fn set_aside(samples: &[Sample]) -> (Vec<&Sample>, Vec<&Sample>) {
    let mut both = [Vec::new(), Vec::new()];
    samples.iter().enumerate().for_each(|(number, own)| both[usize::from(number % 5 == 1)].push(own));
    both.into()
}

pub(super) struct Runs<'a> {
    pub gpu: &'a Gpu,
    pub cancel: &'a Cancel,
    pub listener: &'a mut Listener,
}

impl Runs<'_> {
    fn report(&mut self, done: usize, total: usize) -> Result<()> {
        (self.listener)(Progress::new(Task::Running, done as u64, total as u64));
        self.cancel.check()
    }

    /// Calls `each` for the numbers up to `count`.
    pub fn round(&mut self, count: usize, mut each: impl FnMut(usize) -> Result<()>) -> Result<()> {
        for number in 0..count {
            self.report(number, count).and_then(|()| each(number))?;
        }
        self.report(count, count)
    }
}

pub(super) fn run(session: &mut Session, sample: &Sample, more: Option<(&str, &Tensor)>) -> Result<Outputs> {
    let inputs = sample.iter().map(|(name, tensor)| (name.as_str(), tensor)).chain(more);
    session.run(&Vec::from_iter(inputs.map(|(name, tensor)| (name, tensor as &dyn Input))))
}
