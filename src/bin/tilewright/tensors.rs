//! Tensors in files.

use std::path::{Path, PathBuf};

use clap::Args;
use npyz::{NpyFile, Order, TypeChar};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tilewright::{DType, Element, Input, Outputs, Tensor, TensorInfo, Weights, f16};

use crate::{Result, files};

pub type Named = Vec<(String, Tensor)>;

#[derive(Args)]
pub struct Inputs {
    /// A safetensors file with a tensor for each input
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// One input, from a NumPy file. It overrules --inputs
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = assignment::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
}

pub fn assignment<T: std::str::FromStr>(text: &str) -> std::result::Result<(String, T), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)));
    parsed.ok_or("it must be a name, an equals sign, and a file or a size that is not negative")
}

impl Inputs {
    /// Integers of another width become what the model declares, if they fit.
    pub fn read(&self, declared: &[TensorInfo]) -> Result<Named> {
        let mut named = self.inputs.as_deref().map_or(Ok(Named::new()), read_safetensors)?;
        named.retain(|(name, _)| self.input.iter().all(|(other, _)| other != name));
        for (name, path) in &self.input {
            named.push((name.clone(), read_npy(path).map_err(|error| format!("{}: {error}", path.display()))?));
        }
        let is_integer = |dtype| matches!(dtype, DType::I8 | DType::U8 | DType::I32 | DType::U32 | DType::I64);
        for (name, tensor) in named.iter_mut().filter(|(_, tensor)| is_integer(tensor.dtype())) {
            if let Some(dtype) = declared
                .iter()
                .find(|input| input.name == *name)
                .and_then(|input| input.dtype)
                .filter(|&dtype| is_integer(dtype))
            {
                if tensor.cast(dtype).cast(DType::I64) != tensor.cast(DType::I64) {
                    return Err(format!(
                        "input {name:?}: the model takes {dtype}, and some of its values do not fit that"
                    )
                    .into());
                }
                *tensor = tensor.cast(dtype);
            }
        }
        Ok(named)
    }
}

pub fn borrowed(named: &Named) -> Vec<(&str, &dyn Input)> {
    named.iter().map(|(name, tensor)| (name.as_str(), tensor as _)).collect()
}

pub fn is_numpy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["npy", "npz"].iter().any(|own| extension.eq_ignore_ascii_case(own)))
}

pub fn read_safetensors(path: &Path) -> Result<Named> {
    if is_numpy(path) {
        return Err(
            format!("{}: this takes safetensors. A .npy file is given as --input NAME=FILE", path.display()).into()
        );
    }
    let file = Weights::open(path)?;
    file.names().map(|name| Ok((name.to_owned(), file.get(name)?.read()?))).collect()
}

/// f64, which is NumPy's default, is read as f32.
fn read_npy(path: &Path) -> Result<Tensor> {
    let bytes = std::fs::read(path)?;
    let file = NpyFile::new(&bytes[..]).map_err(|error| format!("not a NumPy .npy file: {error}"))?;
    let npyz::DType::Plain(kind) = file.dtype() else { return Err("it holds records, not numbers".into()) };
    let needed = file.shape().iter().try_fold(kind.size_field(), |bytes, &size| bytes.checked_mul(size));
    if needed.is_none_or(|needed| needed > bytes.len() as u64) {
        return Err(
            format!("the file is cut short: it has {} bytes for a shape of {:?}", bytes.len(), file.shape()).into()
        );
    }
    match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => elements(file, |x: f64| x as f32),
        (TypeChar::Float, 4) => elements(file, |x: f32| x),
        (TypeChar::Float, 2) => elements(file, |x: f16| x),
        (TypeChar::Int, 8) => elements(file, |x: i64| x),
        (TypeChar::Int, 4) => elements(file, |x: i32| x),
        (TypeChar::Int, 2) => elements(file, |x: i16| i32::from(x)),
        (TypeChar::Int, 1) => elements(file, |x: i8| x),
        (TypeChar::Uint, 4) => elements(file, |x: u32| x),
        (TypeChar::Uint, 2) => elements(file, |x: u16| i32::from(x)),
        (TypeChar::Uint, 1) => elements(file, |x: u8| x),
        (TypeChar::Bool, _) => elements(file, |x: bool| x),
        _ => Err(format!("its dtype {kind} is not supported").into()),
    }
}

fn elements<T: npyz::Deserialize + Copy, E: Element>(file: NpyFile<&[u8]>, convert: fn(T) -> E) -> Result<Tensor> {
    let [shape, strides] =
        [file.shape(), file.strides()].map(|sizes| sizes.iter().map(|&size| size as usize).collect::<Vec<_>>());
    let in_order = file.order() == Order::C;
    let values: Vec<T> = file.into_vec().map_err(|error| format!("the file is cut short or damaged: {error}"))?;
    let position = |index: usize| {
        shape
            .iter()
            .zip(&strides)
            .rfold((index, 0), |(rest, at), (size, stride)| (rest / size, at + rest % size * stride))
            .1
    };
    Ok(Tensor::new(
        &shape,
        (0..values.len())
            .map(|index| convert(values[if in_order { index } else { position(index) }]))
            .collect::<Vec<E>>(),
    )?)
}

pub fn write_safetensors(path: &Path, outputs: &Outputs) -> Result {
    let mut views = Vec::new();
    for (name, tensor) in outputs.iter() {
        let dtype = match tensor.dtype() {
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
