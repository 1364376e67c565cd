//! A text encoder on a device, from an ONNX export or from transformers' own weights.

use std::iter::repeat_n;

use super::Tokens;
use super::batching::{Batching, Group};
use crate::models::encoders::{Head, INPUTS, KEPT, Pretrained, most_tokens};
use crate::models::options::ModelOptions;
use crate::{DType, DeviceTensor, Dim, Error, Gpu, Input, Repository, Result, Session, Tensor, TensorInfo};

pub(in crate::models) struct Encoder {
    pub session: Session,
    pub output: String,
    is_export: bool,
    /// As far as the model itself says.
    pub most_tokens: usize,
    batching: Batching,
    padding: u32,
}

impl Encoder {
    /// Call this last: it is a long download, and a cache that has it counts as whole. An export computes only the output
    /// that `choose` picks.
    pub fn load(
        gpu: &Gpu,
        repository: &mut Repository,
        options: &ModelOptions,
        head: Head,
        padding: u32,
        choose: impl FnOnce(&[TensorInfo]) -> Result<&TensorInfo>,
    ) -> Result<Self> {
        let positions = most_tokens(&repository.optional_json("config.json")?);
        if let Some(onnx) = options.export(repository)? {
            let (output, batching) = (choose(onnx.outputs())?.name.clone(), Batching::of_export(&onnx).filling(gpu));
            let session = gpu.load_with(&onnx, &options.load.clone().outputs([&output]))?;
            let most_tokens = batching.length.or(positions).unwrap_or(usize::MAX);
            return Ok(Self { session, output, is_export: true, most_tokens, batching, padding });
        }
        let model = Pretrained::open(repository, options.file.as_deref(), head)?;
        let (most_tokens, precision) = (model.most_tokens, options.load.chosen_precision());
        let session = gpu.compile_source(move |request| {
            model.graph(&request.shape(INPUTS[0])?, request.shape(KEPT).ok()).inspect(|g| g.set_precision(precision))
        });
        let (output, batching) = (head.output().into(), Batching::of_encoder(most_tokens).filling(gpu));
        Ok(Self { session, output, is_export: false, most_tokens, batching, padding })
    }

    pub fn groups(&self, texts: &[Tokens]) -> Vec<Group> {
        self.batching.groups(&Vec::from_iter(texts.iter().map(|own| own.ids.len())))
    }

    /// Its output, for a group of `texts`.
    pub async fn run(&mut self, texts: &[Tokens], group: &Group) -> Result<DeviceTensor> {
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
        let mut inputs: Vec<(String, Tensor)> =
            wanted.into_iter().map(|(name, info)| Ok((name.to_owned(), input(name, info)?))).collect::<Result<_>>()?;
        if let Some(kept) = group.kept(|text| texts[text].ids.len()).filter(|_| !self.is_export) {
            inputs.push((KEPT.into(), Tensor::new([kept.len()], kept)?));
        }
        let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor as &dyn Input)));
        Ok(self.session.run_on_device_async(&inputs).await?[self.output.as_str()].clone())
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
