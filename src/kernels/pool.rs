//! Pooling and depthwise convolution.

use super::builder::{MOST_TRIPS, THREADS, lanes_if};
use super::window::Windows;
use super::{Kernel, Site};
use crate::error::Result;
use crate::graph::{Reduction, Slide};
use crate::kernels::shader::register;
use crate::tensor::DType;

pub(super) fn lower(site: &Site, reduction: Reduction, slides: &[Slide]) -> Result<Kernel> {
    let windows = Windows::new(site, slides, 1);
    let (dtype, len, taps) = (windows.image.dtype(), site.node.len(), windows.taps());
    if taps > MOST_TRIPS {
        return Err(site.unsupported(format!("a window of {taps} elements is past the limit of {MOST_TRIPS}")));
    }
    let weight = (site.node.inputs.len() > 1).then(|| site.input(1));
    let weight_has_vectors =
        weight.iter().all(|weight| weight.layout.strides[1] == 1 && weight.layout.split_at(1).0.is_aligned(4));
    let lanes = lanes_if(dtype.size() < 8 && windows.has_vectors(4) && weight_has_vectors);

    let kind = if weight.is_some() { "depthwise" } else { reduction.name() };
    let summary = format!("{kind} {dtype} {:?}, {windows}", site.node.shape);
    let each_tap = if dtype == DType::F64 { 8 } else { 1 };
    let mut kernel = Kernel::new("pool", summary, len.div_ceil(THREADS * lanes), len, 2 + each_tap * taps / lanes);
    kernel.fact("type", register(dtype));
    kernel.fact("join", format!("{}_{}", reduction.function().name(), register(dtype)));
    kernel.fact("weighted", weight.is_some());
    kernel.param("len", len);
    kernel.param("taps", taps);
    kernel.stride("channel_step", windows.channels().1);
    kernel.bits("identity", reduction.identity(dtype).to_bits(dtype));
    windows.pass_to(&mut kernel);
    kernel.read("image", &windows.image, lanes);
    if let Some(weight) = weight {
        kernel.param("weight_start", weight.layout.offset);
        kernel.stride("weight_tap_step", weight.layout.strides[0]);
        kernel.stride("weight_channel_step", weight.layout.strides[1]);
        kernel.read("weight", &weight, lanes);
    }
    kernel.end_with(site.ending(), lanes);
    Ok(kernel)
}
