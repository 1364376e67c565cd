//! Has naga check a user's WGSL and list its bindings.

use std::ops::Range;

use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{AddressSpace, ArraySize, Handle, Module, Scalar, Span, StorageAccess, Type, TypeInner, VectorSize};

use super::kernel::{Reflected, Slot, Uniform};
use crate::error::{Error, Result};
use crate::tensor::DType;

/// The part of a source that a user wrote.
struct Text<'a> {
    name: &'a str,
    source: &'a str,
    own: Range<usize>,
}

impl Text<'_> {
    fn error(&self, reason: impl Into<String>) -> Error {
        Error::Shader { kernel: self.name.to_owned(), reason: reason.into() }
    }

    /// With the user's line, and a mark under the span.
    fn error_at(&self, span: Option<Span>, reason: &str) -> Error {
        let Some(span) = span.and_then(Span::to_range).filter(|span| span.end > self.own.start) else {
            return self.error(reason);
        };
        let (text, start) = (&self.source[self.own.clone()], span.start.clamp(self.own.start, self.own.end));
        let (before, after) = text.split_at(start - self.own.start);
        let (left, right) = (before.rsplit('\n').next().unwrap_or(""), after.lines().next().unwrap_or(""));
        let (line, column) = (before.matches('\n').count() + 1, left.chars().count() + 1);
        let indent: String = left.chars().map(|own| if own == '\t' { own } else { ' ' }).collect();
        let mark = "^".repeat(right.char_indices().take_while(|(at, _)| start + at < span.end).count().max(1));
        self.error(format!("line {line}, column {column}: {reason}\n    {left}{right}\n    {indent}{mark}"))
    }
}

/// `own` is the part of `source` that the user wrote.
pub(super) fn validated(name: &str, source: &str, own: Range<usize>) -> Result<Module> {
    let text = Text { name, source, own };
    let module = naga::front::wgsl::parse_str(source)
        .map_err(|error| text.error_at(error.labels().next().map(|(span, _)| span), error.message()))?;
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
        // The last span and the last cause are the narrowest.
        let causes = std::iter::successors(Some(error.as_inner() as &dyn std::error::Error), |&own| own.source());
        let reason = causes.last().map(ToString::to_string).unwrap_or_default();
        text.error_at(error.spans().last().map(|(span, _)| *span), &reason)
    })?;
    Ok(module)
}

pub(super) fn kernel(name: &str, source: &str) -> Result<Reflected> {
    let text = Text { name, source, own: 0..source.len() };
    let module = validated(name, source, 0..source.len())?;
    if !matches!(&module.entry_points[..], [only] if only.stage == naga::ShaderStage::Compute) {
        return Err(text.error("it must have one entry point, which is @compute"));
    }
    let (mut inputs, mut output, mut uniform) = (Vec::new(), None, None);
    for (handle, variable) in module.global_variables.iter() {
        let Some(naga::ResourceBinding { group, binding }) = variable.binding else { continue };
        let refuse = |reason| text.error_at(Some(module.global_variables.get_span(handle)), reason);
        let slot = || {
            let (dtype, lanes) = elements(&module, variable.ty).ok_or_else(|| {
                refuse("a tensor is an array with no size, of f32, i32, u32 or f16, or their vec2, vec4 or atomics")
            })?;
            Ok(Slot { name: variable.name.clone().unwrap_or_default(), binding, dtype, lanes })
        };
        match variable.space {
            _ if group != 0 => return Err(refuse("every binding must be in group 0")),
            AddressSpace::Storage { access } if !access.contains(StorageAccess::STORE) => inputs.push(slot()?),
            AddressSpace::Storage { .. } if output.is_none() => output = Some(slot()?),
            AddressSpace::Uniform if uniform.is_none() => {
                let found = members(&module, variable.ty, binding);
                uniform = Some(found.ok_or_else(|| refuse("a uniform is a struct of f32, i32 and u32"))?);
            }
            _ => return Err(refuse("a kernel binds its inputs, one read_write result, one uniform, and no more")),
        }
    }
    let output = output.ok_or_else(|| text.error("it has no var<storage, read_write> for its result"))?;
    inputs.sort_by_key(|slot| slot.binding);
    Ok(Reflected { name: name.to_owned(), source: source.to_owned(), inputs, output, uniform })
}

fn dtype(scalar: Scalar) -> Option<DType> {
    [(Scalar::F32, DType::F32), (Scalar::I32, DType::I32), (Scalar::U32, DType::U32), (Scalar::F16, DType::F16)]
        .into_iter()
        .find_map(|(own, dtype)| (own == scalar).then_some(dtype))
}

/// An array's dtype, and how many of those are in each of its elements.
fn elements(module: &Module, array: Handle<Type>) -> Option<(DType, usize)> {
    let TypeInner::Array { base, size: ArraySize::Dynamic, .. } = module.types[array].inner else { return None };
    match module.types[base].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => Some((dtype(scalar)?, 1)),
        TypeInner::Vector { size, scalar } if size != VectorSize::Tri => Some((dtype(scalar)?, size as usize)),
        _ => None,
    }
}

fn members(module: &Module, uniform: Handle<Type>, binding: u32) -> Option<Uniform> {
    let TypeInner::Struct { members, span } = &module.types[uniform].inner else { return None };
    let member = |member: &naga::StructMember| {
        let TypeInner::Scalar(scalar) = module.types[member.ty].inner else { return None };
        Some((member.name.clone()?, dtype(scalar).filter(|&dtype| dtype != DType::F16)?, member.offset as usize / 4))
    };
    Some(Uniform { binding, words: *span as usize / 4, members: members.iter().map(member).collect::<Option<_>>()? })
}
