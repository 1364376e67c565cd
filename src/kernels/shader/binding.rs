//! A buffer, as `shaders/parts/bindings.wgsl` is told of it.

use super::{Parameter, record};
use crate::kernels::{BUNDLE, Form, Storage};
use crate::tensor::{Blockwise, DType, Format};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub name: String,
    pub storage: Storage,
    /// The elements in one load or store.
    pub lanes: usize,
    pub writes: bool,
}

impl Binding {
    /// The WGSL type of the buffer's scalars.
    pub(super) fn stored(&self) -> &'static str {
        match (self.storage.form, self.storage.dtype()) {
            (Form::Native, DType::F16) => "f16",
            (Form::Packed | Form::Blocks(_), _) => "u32",
            (_, dtype) => register(dtype),
        }
    }

    pub(super) fn parameters(&self, rounds_to_f16: bool) -> Parameter {
        let Self { name, storage, lanes, writes } = self;
        record! {
            name => name.as_str(), lanes => *lanes, writes => *writes,
            stored => self.stored(),
            type => register(storage.dtype()),
            dtype => storage.dtype().to_string(),
            per_word => if storage.form == Form::Packed { 4 / storage.element_bytes() } else { 1 },
            format => storage.blocks().map(|format| block_parameters(format, storage.codebook_bytes() as usize)),
            counts => storage.form == Form::Count,
            narrow => storage.dtype() != storage.dtype().widened() && !(rounds_to_f16 && self.stored() == "f16"),
        }
    }
}

fn block_parameters(format: Format, codebook_bytes: usize) -> Parameter {
    let field = |start: &mut usize, (name, bytes): (&str, usize)| {
        Some(record! { name, bytes, start => codebook_bytes + BUNDLE * std::mem::replace(start, *start + bytes) })
    };
    let blockwise = |Blockwise { levels, scale_bytes, zero_bytes, .. }| {
        let table = levels.table().map(|all| all.into_iter().map(|own| own.to_bits() as usize).collect::<Parameter>());
        record! { table, bits => levels.bits(), scale_bytes => usize::from(scale_bytes), zero_bytes => usize::from(zero_bytes) }
    };
    let blockwise = if let Format::Blockwise(own) = format { Some(blockwise(own)) } else { None };
    record! {
        name => if blockwise.is_some() { "blockwise".into() } else { format.to_string() },
        blockwise,
        len => format.block_len(),
        has_integer_codes => format.has_integer_codes(),
        has_codebook => codebook_bytes > 0,
        bundle => BUNDLE,
        bundle_bytes => BUNDLE * format.block_bytes(),
        fields => format.fields().scan(0, field).collect::<Parameter>(),
    }
}

/// The WGSL type that a shader computes with, for values of `dtype`.
pub(crate) fn register(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 => "f32",
        DType::I8 | DType::U8 | DType::I32 => "i32",
        DType::U32 | DType::Bool => "u32",
        DType::I64 => "long",
        DType::F64 => "double",
    }
}
