//! How a model is to run, from its checkpoint and the options. That needs no device.

use super::checkpoint::Checkpoint;
use super::cursor::CacheRules;
use super::options::LanguageOptions;
use crate::models::layers::{CacheForm, Recall};
use crate::models::loader::Placement;
use crate::{DType, Error, Format, Precision, Result};

const USUAL_CHUNK: usize = 512;
/// Their largest tiles need this many rows to fill a device.
const CHUNK_ON_TENSOR_CORES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub placement: Placement,
    pub rules: CacheRules,
    /// That of a cache that is full.
    pub form: CacheForm,
}

impl Setup {
    pub fn new(checkpoint: &Checkpoint, options: &LanguageOptions, has_tensor_cores: bool) -> Result<Self> {
        let (limit, findings) = (checkpoint.context_limit(), &checkpoint.findings);
        let context = options.context.unwrap_or(checkpoint.usual_context());
        if !(1..=limit).contains(&context) {
            return Err(Error::input("context", format!("this model takes 1 to {limit} tokens, not {context}")));
        }
        let quantised = findings.formats.iter().flatten().find(|&&own| own.block_len() > 1 && own != Format::F8_Scaled);
        let refusal = options.quantize.and_then(|wanted| match (wanted, quantised) {
            (Format::Q8_0 | Format::Q4_0, own) => own.map(|own| format!("the model has {own} weights already")),
            _ => Some(format!("it must be q8_0 or q4_0, not {wanted}")),
        });
        refusal.map_or(Ok(()), |reason| Err(Error::input("quantize", reason)))?;
        let is_f32 = options.quantize.is_none() && findings.formats.first() == Some(&None);
        let half_precision = options.precision.map_or(!is_f32, |own| own == Precision::F16);
        let (dtype, is_packed) = match options.cache_format {
            None if !half_precision => (DType::F32, false),
            None | Some(Format::F16) => (DType::F16, false),
            Some(Format::Q8_0) => (DType::F32, true),
            Some(other) => return Err(Error::input("cache format", format!("it must be f16 or q8_0, not {other}"))),
        };
        let usual_chunk = if half_precision && has_tensor_cores { CHUNK_ON_TENSOR_CORES } else { USUAL_CHUNK };
        let chunk = options.chunk.unwrap_or(usual_chunk).clamp(1, context);
        let rules = CacheRules { context, chunk, window: findings.window, is_recurrent: findings.is_recurrent };
        let (capacity, kept_rows) = (rules.rows_for(context), rules.kept_rows());
        let form = CacheForm {
            dtype,
            is_packed,
            rows: rules.rows_of_kinds(capacity),
            keys: capacity,
            kept_rows,
            recall: Recall::Latest,
            saves: false,
        };
        let placement = Placement { quantize: options.quantize, half_precision, context, embeds: checkpoint.embeds };
        Ok(Self { placement, rules, form })
    }
}
