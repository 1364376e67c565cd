//! Inputs for the commands that measure a model: those that are given, and others that are made up.

use std::collections::HashMap;

use clap::Args;
use tilewright::{Dim, Error, OnnxModel, Tensor, TensorInfo};

use crate::Result;
use crate::tensors::{Inputs, Named, assignment, is_float};

#[derive(Args)]
pub struct Samples {
    #[command(flatten)]
    inputs: Inputs,
    /// The size of a named axis of the inputs that are made up [default: that in a given input, or 1 for a first axis, else 128]
    #[arg(long, value_name = "NAME=SIZE", value_parser = assignment::<usize>)]
    dim: Vec<(String, usize)>,
}

/// A tensor for each of a model's inputs.
pub struct Filled {
    pub named: Named,
    any_is_made_up: bool,
}

impl Samples {
    pub fn is_given(&self) -> bool {
        !self.dim.is_empty() || self.inputs.is_given()
    }

    pub fn fill(&self, model: &OnnxModel) -> Result<Filled> {
        let dims = || model.inputs().iter().flat_map(|input| input.shape.iter().flatten());
        if let Some((name, _)) = self.dim.iter().find(|(name, _)| !dims().any(|dim| *dim == Dim::Named(name.clone()))) {
            return Err(format!("no input has an axis called {name:?}: `tilewright inspect` lists them").into());
        }
        let mut named = self.inputs.read(model.inputs())?;
        let (given, sizes) = (named.len(), self.sizes(model, &named));
        if given == model.inputs().len() && !self.dim.is_empty() {
            note!("note: every input is given, so --dim changes nothing");
        }
        for input in model.inputs() {
            if named.iter().all(|(name, _)| *name != input.name) {
                let tensor = make_up(input, &sizes)?;
                note!("note: made up the input {:?}, as {} {:?}", input.name, tensor.dtype(), tensor.shape());
                named.push((input.name.clone(), tensor));
            }
        }
        Ok(Filled { any_is_made_up: named.len() > given, named })
    }

    /// Of the named axes that the flags or the `given` inputs fix.
    fn sizes(&self, model: &OnnxModel, given: &Named) -> HashMap<String, usize> {
        let mut sizes = HashMap::new();
        for (name, tensor) in given {
            let dims = model.inputs().iter().filter(|input| input.name == *name).flat_map(|input| &input.shape);
            for (dim, &size) in dims.flatten().zip(tensor.shape()) {
                if let Dim::Named(axis) = dim {
                    sizes.insert(axis.clone(), size);
                }
            }
        }
        sizes.extend(self.dim.iter().cloned());
        sizes
    }
}

/// Floats are standard normal. Integers are 1, which is a valid token, mask and type.
fn make_up(input: &TensorInfo, sizes: &HashMap<String, usize>) -> Result<Tensor> {
    let unknown = || format!("the model does not declare the type of {:?}: give it with --input", input.name);
    let (dtype, dims) = input.dtype.zip(input.shape.as_ref()).ok_or_else(unknown)?;
    let size = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Fixed(size) => *size,
        Dim::Named(name) if let Some(size) = sizes.get(name) => *size,
        _ if axis == 0 => 1,
        _ => 128,
    };
    let random = normal(&dims.iter().enumerate().map(size).collect::<Vec<_>>(), 1)?;
    let ones = || Tensor::new(random.shape(), vec![1; random.shape().iter().product()]);
    Ok(if is_float(dtype) { random.clone() } else { ones()? }.cast(dtype))
}

impl Filled {
    /// The error of a run on these.
    pub fn blame(&self, error: Error) -> String {
        let advice = ". The inputs that were made up may not suit it: see --dim and --inputs";
        let may_be_theirs = matches!(error, Error::InvalidModel { .. } | Error::Data { .. } | Error::Input { .. });
        format!("{error}{}", if self.any_is_made_up && may_be_theirs { advice } else { "" })
    }
}

/// Standard normal values, like the peers': a GPU's speed depends on its data.
pub fn normal(shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let draw = |_| (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    let len =
        shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size)).filter(|&len| len <= i32::MAX as usize);
    Ok(Tensor::new(shape, (0..len.unwrap_or(0)).map(draw).collect::<Vec<f32>>())?)
}
