//! ONNX's element types.

use super::fault::{Outcome, invalid, unsupported};
use super::proto;
use crate::tensor::{DType, Dim, TensorInfo};

/// By their numbers.
const NAMES: [&str; 27] = [
    "?",
    "f32",
    "u8",
    "i8",
    "u16",
    "i16",
    "i32",
    "i64",
    "string",
    "bool",
    "f16",
    "f64",
    "u32",
    "u64",
    "complex64",
    "complex128",
    "bf16",
    "float8e4m3fn",
    "float8e4m3fnuz",
    "float8e5m2",
    "float8e5m2fnuz",
    "u4",
    "i4",
    "float4e2m1",
    "float8e8m0",
    "u2",
    "i2",
];

pub(super) fn name(element: i64) -> &'static str {
    usize::try_from(element).ok().and_then(|element| NAMES.get(element)).unwrap_or(&"unknown")
}

pub(super) fn dtype(element: i64) -> Outcome<DType> {
    Ok(match name(element) {
        "f64" => DType::F64,
        "f32" => DType::F32,
        "f16" => DType::F16,
        "bf16" => DType::BF16,
        "i8" => DType::I8,
        "u8" => DType::U8,
        "i32" => DType::I32,
        "u32" => DType::U32,
        "i64" => DType::I64,
        "bool" => DType::Bool,
        "?" => return invalid("no element type is given"),
        other => return unsupported(format!("{other} tensors")),
    })
}

/// A type of integers that only quantised models have, and that is held in a wider dtype.
#[derive(Clone, Copy)]
pub(super) struct Narrow {
    pub bits: usize,
    pub is_signed: bool,
}

impl Narrow {
    pub fn of(element: i64) -> Option<Self> {
        let (sign, bits) = name(element).split_at_checked(1)?;
        let bits = bits.parse().ok().filter(|bits| [2, 4, 16].contains(bits) && sign != "f")?;
        Some(Self { bits, is_signed: sign == "i" })
    }

    pub fn range(self) -> [i32; 2] {
        let least = if self.is_signed { -1 << (self.bits - 1) } else { 0 };
        [least, least + (1 << self.bits) - 1]
    }
}

pub(super) fn info(value: &proto::ValueInfo) -> TensorInfo {
    let kind = value.kind.clone().unwrap_or_default();
    let proto::TensorType { element, shape } = kind.tensor.unwrap_or_default();
    let others = [(kind.sequence, "sequence"), (kind.map, "map"), (kind.optional, "optional")];
    let dim = |dim: proto::Dimension| match dim.size.map(usize::try_from) {
        Some(Ok(size)) => Dim::Fixed(size),
        _ if dim.name.is_empty() => Dim::Any,
        _ => Dim::Named(dim.name),
    };
    TensorInfo {
        name: value.name.clone(),
        dtype: dtype(element.into()).ok(),
        shape: shape.map(|shape| shape.dims.into_iter().map(dim).collect()),
        format: None,
        other_type: others
            .into_iter()
            .find_map(|(given, name)| given.map(|()| name))
            .unwrap_or(name(element.into()))
            .into(),
    }
}

/// What an input or an output needs that is missing. One with no type needs nothing.
pub(super) fn missing_for(port: &TensorInfo) -> Option<String> {
    (port.dtype.is_none() && port.other_type != "?").then(|| format!("{} inputs or outputs", port.other_type))
}
