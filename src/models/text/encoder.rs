//! A text encoder on a device, from an ONNX export or from transformers' own weights.

use std::iter::repeat_n;

use super::batching::{Batching, Group};
use super::{TextOptions, Tokens};
use crate::models::encoders::{Head, INPUTS, Pretrained};
use crate::{Cancel, DType, DeviceTensor, Dim, Error, Gpu, Input, Repository, Result, Session, Tensor, TensorInfo};

pub(in crate::models) struct Encoder {
    pub session: Session,
    pub is_export: bool,
    /// As far as the model itself says.
    pub most_tokens: usize,
    batching: Batching,
    padding: u32,
    cancel: Cancel,
}

impl Encoder {
    /// Whether it will be an ONNX file, which this downloads.
    pub fn is_export(repository: &mut Repository, options: &TextOptions) -> Result<bool> {
        if let Some(file) = &options.file {
            return Ok(!file.to_lowercase().contains(".safetensors"));
        }
        Ok(repository.optional_json("config.json")?["model_type"].is_null()
            || repository.optional_file("onnx/model.onnx")?.is_some()
            || repository.optional_file("model.onnx")?.is_some()
            || repository.names_ending(".onnx").len() == 1)
    }

    /// Call this last: it is a long download, and a cache that has it counts as whole.
    pub fn load(
        gpu: &Gpu,
        repository: &mut Repository,
        options: &TextOptions,
        head: Head,
        padding: u32,
    ) -> Result<Self> {
        let (is_export, cancel) = (Self::is_export(repository, options)?, options.cancel.clone());
        if is_export {
            let onnx = if let Some(file) = &options.file { repository.onnx_file(file) } else { repository.onnx() }?;
            let (session, batching) = (gpu.load_with(&onnx, &options.load)?, Batching::of_export(&onnx));
            let most_tokens = batching.length.unwrap_or(usize::MAX);
            return Ok(Self { session, is_export, most_tokens, batching, padding, cancel });
        }
        let model = Pretrained::open(repository, options.file.as_deref(), head)?;
        let (most_tokens, precision) = (model.most_tokens, options.load.chosen_precision());
        let session = gpu.compile_source(move |request| {
            model.graph(&request.shape(INPUTS[0])?).inspect(|g| g.set_precision(precision))
        });
        Ok(Self { session, is_export, most_tokens, batching: Batching::of_encoder(most_tokens), padding, cancel })
    }

    pub fn groups(&self, texts: &[Tokens]) -> Vec<Group> {
        self.batching.groups(&Vec::from_iter(texts.iter().map(|own| own.ids.len())))
    }

    /// One of its outputs, for a group of `texts`.
    pub async fn run(&mut self, texts: &[Tokens], group: &Group, output: &str) -> Result<DeviceTensor> {
        self.cancel.check()?;
        let input = |name: &str, info: Option<&TensorInfo>| {
            let len = |text: usize| texts[text].ids.len();
            let numbers = match (name, info) {
                ("input_ids", _) => group.table(self.padding, |text| texts[text].ids.iter().copied()),
                ("token_type_ids", _) => group.table(0, |text| texts[text].types.iter().copied()),
                ("position_ids", _) => group.table(0, |text| 0..len(text) as u32),
                ("attention_mask", _) => group.table(0, |text| repeat_n(1, len(text))),
                (_, Some(info)) if name.starts_with("past_key_values") => return empty_cache(info, group.shape[0]),
                _ => return Err(Error::input(name, "the model takes it, but a text encoder is given only its tokens")),
            };
            Ok(Tensor::new(group.shape, numbers)?.cast(info.map_or(DType::I32, |own| own.dtype.unwrap_or(DType::I64))))
        };
        let wanted = match self.is_export {
            true => Vec::from_iter(self.session.inputs().iter().map(|info| (info.name.as_str(), Some(info)))),
            false => INPUTS.map(|name| (name, None)).into(),
        };
        let inputs: Vec<(String, Tensor)> =
            wanted.into_iter().map(|(name, info)| Ok((name.to_owned(), input(name, info)?))).collect::<Result<_>>()?;
        let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor as &dyn Input)));
        Ok(self.session.run_on_device_async(&inputs).await?[output].clone())
    }
}

/// A decoder's export also takes the keys and values of earlier tokens, of which there are none.
fn empty_cache(info: &TensorInfo, rows: usize) -> Result<Tensor> {
    let size = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Fixed(size) => *size,
        _ if axis == 0 => rows,
        _ => 0,
    };
    let shape = Vec::from_iter(info.shape.iter().flatten().enumerate().map(size));
    let empty =
        Tensor::new(shape, Vec::<f32>::new()).map_err(|_| Error::input(&info.name, "it cannot be left empty"))?;
    Ok(empty.cast(info.dtype.unwrap_or(DType::F32)))
}
