//! Tensors in files.

use std::path::{Path, PathBuf};

use bytemuck::pod_collect_to_vec as values;
use clap::Args;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tilewright::{DType, Input, Outputs, Tensor, TensorInfo, Weights};

use crate::files::{self, has_extension};
use crate::{Result, numpy};

pub type Named = Vec<(String, Tensor)>;

#[derive(Args)]
pub struct Inputs {
    /// An npz or safetensors file with a tensor for each input
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// One input, from a NumPy or safetensors file. It overrules --inputs
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
}

pub fn assignment<T: std::str::FromStr>(text: &str) -> std::result::Result<(String, T), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
    parsed.ok_or("it must be a name, an equals sign and a value, as its usage shows")
}

impl Inputs {
    pub fn is_given(&self) -> bool {
        self.inputs.is_some() || !self.input.is_empty()
    }

    pub fn read(&self, declared: &[TensorInfo]) -> Result<Named> {
        let mut given = Vec::new();
        if let Some(path) = &self.inputs {
            let is_overruled = |name: &str| self.input.iter().any(|(other, _)| other == name);
            given.extend(read_named(path)?.into_iter().filter(|(name, _)| !is_overruled(name)).map(|own| (path, own)));
        }
        for (name, path) in &self.input {
            given.push((path, (name.clone(), read_one(name, path)?)));
        }
        given.into_iter().map(|(path, own)| as_declared(path, own, declared)).collect()
    }
}

/// All of a file's tensors, each in the width that its input has. For a lone input, a lone tensor needs no name.
pub fn read_as_declared(path: &Path, declared: &[TensorInfo]) -> Result<Named> {
    let named = match declared {
        [input] => vec![(input.name.clone(), read_one(&input.name, path)?)],
        _ if has_extension(path, &["npy"]) => {
            return in_file(path, Err("the model has several inputs, so save an npz with an array for each".into()));
        }
        _ => read_named(path)?,
    };
    named.into_iter().map(|own| as_declared(path, own, declared)).collect()
}

fn as_declared(path: &Path, (name, tensor): (String, Tensor), declared: &[TensorInfo]) -> Result<(String, Tensor)> {
    let dtype = declared.iter().find(|input| input.name == name).and_then(|input| input.dtype);
    let dtype = dtype.unwrap_or(tensor.dtype());
    let misfit = || format!("input {name:?}: the model takes {dtype}, and some of its values do not fit that");
    let tensor = in_file(path, in_width_of(dtype, &tensor).ok_or_else(|| misfit().into()))?;
    Ok((name, tensor))
}

pub fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16)
}

/// None unless each value fits, if rounded. A tensor of another kind is left for the run to refuse.
fn in_width_of(dtype: DType, tensor: &Tensor) -> Option<Tensor> {
    let kind = |dtype| (is_float(dtype), dtype == DType::Bool);
    if tensor.dtype() == dtype || kind(tensor.dtype()) != kind(dtype) {
        return Some(tensor.clone());
    }
    let finite =
        |own: &Tensor| Some(own.cast(DType::F64).as_f64_slice().ok()?.iter().filter(|x| x.is_finite()).count());
    Some(tensor.cast(dtype)).filter(|cast| match is_float(dtype) {
        true => finite(cast) == finite(tensor),
        false => cast.cast(DType::I64) == tensor.cast(DType::I64),
    })
}

pub fn borrowed(named: &Named) -> Vec<(&str, &dyn Input)> {
    named.iter().map(|(name, tensor)| (name.as_str(), tensor as _)).collect()
}

fn in_file<T>(path: &Path, outcome: Result<T>) -> Result<T> {
    Ok(outcome.map_err(|error| format!("{}: {error}", path.display()))?)
}

/// From a file of several, it is the one of that name, or the only one.
fn read_one(name: &str, path: &Path) -> Result<Tensor> {
    if !has_extension(path, &["npz", "safetensors"]) {
        return in_file(path, numpy::read_array(path));
    }
    let is_npz = has_extension(path, &["npz"]);
    let named = if is_npz { in_file(path, numpy::read_archive(path, Some(name)))? } else { read_named(path)? };
    let found = named.iter().find(|(own, _)| own == name || named.len() == 1).map(|(_, tensor)| tensor.clone());
    let names = Vec::from_iter(named.iter().map(|(own, _)| own));
    in_file(path, found.ok_or(format!("it has {names:?}, and nothing called {name:?}").into()))
}

/// An npz or a safetensors file.
pub fn read_named(path: &Path) -> Result<Named> {
    if has_extension(path, &["npy"]) {
        return in_file(path, Err("a .npy file has no name for its array. Give it as --input NAME=FILE".into()));
    }
    if has_extension(path, &["npz"]) {
        return in_file(path, numpy::read_archive(path, None));
    }
    let file = Weights::open(path)?;
    let read = |TensorInfo { name, dtype, .. }: &TensorInfo| match dtype {
        Some(_) => Ok((name.clone(), file.get(name)?.read()?)),
        None => Ok((name.clone(), in_file(path, read_other_width(path, name))?)),
    };
    file.tensors().map(read).collect()
}

/// A tensor of a safetensors file, in the nearest dtype that tilewright has.
fn read_other_width(path: &Path, name: &str) -> Result<Tensor> {
    let bytes = std::fs::read(path)?;
    let view = SafeTensors::deserialize(&bytes)?.tensor(name)?;
    let (shape, data) = (view.shape(), view.data());
    Ok(match view.dtype() {
        Dtype::I16 => Tensor::new(shape, Vec::from_iter(values::<_, i16>(data).into_iter().map(i32::from))),
        Dtype::U16 => Tensor::new(shape, Vec::from_iter(values::<_, u16>(data).into_iter().map(i32::from))),
        Dtype::U64 if values::<_, i64>(data).iter().all(|&x| x >= 0) => Tensor::from_bytes(DType::I64, shape, data),
        other => return Err(format!("tensor {name:?}: no dtype holds its {other} values").into()),
    }?)
}

pub fn write_safetensors(path: &Path, outputs: &Outputs) -> Result {
    let mut views = Vec::new();
    for (name, tensor) in outputs.iter() {
        let dtype = match tensor.dtype() {
            DType::F64 => Dtype::F64,
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            DType::I8 => Dtype::I8,
            DType::U8 => Dtype::U8,
            DType::I32 => Dtype::I32,
            DType::U32 => Dtype::U32,
            DType::I64 => Dtype::I64,
            DType::Bool => Dtype::BOOL,
            other => return Err(format!("safetensors has no {other}").into()),
        };
        views.push((name, TensorView::new(dtype, tensor.shape().to_vec(), tensor.as_bytes())?));
    }
    files::write(path, &safetensors::serialize(views, None)?)
}
