//! Pooling, depthwise convolution and running totals, with a thread for each window and vector of channels.

use super::prelude::*;
use crate::ir::{Pool, Reduce, Reduction, Scan, WindowAxis, convolve};

/// The taps in each round of a running total.
const RADIX: usize = 16;
/// See `RUN` in the shader.
const LONGEST_RUN: usize = 8;

pub(super) fn lower(cx: &mut Lowering, op: &Pool, x: &Operand, result: &TensorType) -> Result<Operand> {
    let (shape, reduction) = (x.shape(), op.reduction);
    let (window, positions) = cx.check(op.window.over(shape, &op.size))?;
    let is_global = op.size == shape[2..] && window.iter().all(|own| (own.before, own.dilation) == (0, 1));
    if is_global && positions.iter().all(|&count| count == 1) {
        let all = Reduce { reduction, axes: (2..shape.len()).collect() };
        return cx.expand(std::slice::from_ref(x), &|x| {
            Ok(x[0].apply(all.clone(), &[])?.cast(result.dtype).reshape(&result.shape))
        });
    }
    let order = axes::moving(1, shape.len() - 1, shape.len());
    let result = TensorType::new(result.dtype, [&shape[..1], &positions, &shape[1..2]].concat());
    Ok(cx.push(Pooling { reduction, window }, &[x.permuted(&order)], &result).unpermuted(&order))
}

/// After round `r`, each element holds the total of the `RADIX` to the `r` that end with it.
pub(super) fn lower_scan(cx: &mut Lowering, &Scan { reduction, axis }: &Scan, x: &Operand) -> Operand {
    let shape = x.shape();
    let rows =
        TensorType::new(cx.dtype(x), [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]);
    let (mut totals, mut dilation) = (cx.reshape(x, &rows.shape), 1);
    while dilation < shape[axis] {
        let taps = shape[axis].div_ceil(dilation).min(RADIX);
        let window = vec![WindowAxis { taps, stride: 1, dilation, before: ((taps - 1) * dilation) as isize }];
        totals = cx.push(Pooling { reduction, window }, &[totals], &rows);
        dilation = dilation.saturating_mul(RADIX);
    }
    cx.reshape(&totals, shape)
}

/// Reduces each window of `[batch, positions.., channels]`, channel by channel. A second input weighs them by
/// `[taps, channels]`, which makes a depthwise convolution.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Pooling {
    pub reduction: Reduction,
    pub window: Vec<WindowAxis>,
}

impl Kernel for Pooling {
    fn properties(&self, node: &Node) -> Properties {
        let taps = self.window.iter().map(|own| own.taps).fold(1, usize::saturating_mul);
        Properties {
            flops: (node.len() as u64).saturating_mul(node.inputs.len() as u64 * taps as u64),
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: if node.inputs.len() > 1 { Dtypes::NoF64 } else { Dtypes::Any },
            summed_terms: if self.reduction == Reduction::Sum { taps } else { 0 },
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (windows, reduction) = (Windows::new(site, &self.window, 1), self.reduction);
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
        let mut launch =
            Launch::new(template!("pool"), summary, len.div_ceil(THREADS * lanes), len, 2 + each_tap * taps / lanes);
        launch.define("type", register(dtype));
        launch.define("join", format!("{}_{}", reduction.function().name(), register(dtype)));
        launch.define("weighted", weight.is_some());
        let is_lean = site.capabilities.compiles_slowly() || dtype.size() == 8;
        let line = self.window[self.window.len() - 1].taps;
        launch.define("run", (2..=LONGEST_RUN).rfind(|&run| line.is_multiple_of(run) && !is_lean).unwrap_or(1));
        launch.uniform("len", len);
        launch.uniform("taps", taps);
        launch.stride("channel_step", windows.channels().1);
        launch.bits("identity", reduction.identity(dtype).to_bits(dtype));
        windows.pass_to(&mut launch);
        launch.read("image", &windows.image, lanes);
        if let Some(weight) = weight {
            launch.uniform("weight_start", weight.layout.offset);
            launch.stride("weight_tap_step", weight.layout.strides[0]);
            launch.stride("weight_channel_step", weight.layout.strides[1]);
            launch.read("weight", &weight, lanes);
        }
        launch.epilogue(site.epilogue(), lanes);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        Ok(match inputs.get(1) {
            Some(weight) => convolve(&self.window, &inputs[0], &weight.move_axis(0, 1), &result.shape),
            None => crate::ir::pool(self.reduction, &self.window, &inputs[0], &result.shape),
        })
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        let last = node.shape.len() - 1;
        if input == 1 { Cut::along_if(axis == 1, last) } else { Cut::along_if(axis == 0 || axis == last, axis) }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(narrow_windows(node, &self.window, axis, range, |window| Self { window, ..*self }.into()))
    }
}
