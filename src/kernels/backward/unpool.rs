//! The gradient of max pooling. One launch finds each window's winner, and in a second each pixel adds up the windows that it won.

use crate::ir::{MaxPoolGradient, WindowAxis, unpool};
use crate::kernels::prelude::*;

pub(in crate::kernels) fn lower(
    cx: &mut Lowering,
    MaxPoolGradient(op): &MaxPoolGradient,
    x: &[Operand],
) -> Result<Operand> {
    let ((window, _), rank) = (cx.check(op.window.over(x[0].shape(), &op.size))?, x[0].layout.rank());
    let order = axes::moving(1, rank - 1, rank);
    let inputs = [x[0].permuted(&order), x[1].permuted(&order)];
    let result = TensorType::new(cx.dtype(&x[0]), inputs[0].shape());
    Ok(cx.push(Unpool(window), &inputs, &result).unpermuted(&order))
}

/// Its inputs are the image and the gradient by its windows, each as `[batch, positions.., channels]`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Unpool(Vec<WindowAxis>);

impl Kernel for Unpool {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: node.len() as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::NoF64,
            summed_terms: self.0.iter().map(|own| own.taps).product(),
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (gradient, len) = (site.input(1), site.node.len());
        let windows = Windows::with_counts(site.input(0), &self.0, 1, &gradient.layout.shape);
        // The most windows that span one pixel, on each axis.
        let counts = self.0.iter().zip(&gradient.layout.shape[1..]);
        let spans = Vec::from_iter(counts.map(|(own, &count)| own.reach().div_ceil(own.stride).min(count)));
        let (taps, spanning) = (windows.taps(), spans.iter().product());
        if taps.max(spanning) > MOST_TRIPS {
            return Err(site.unsupported(format!("a window of {taps} elements is past the limit of {MOST_TRIPS}")));
        }
        let winners = site.partials_of([1, gradient.layout.len()], DType::U32)?;
        let lanes = lanes_if(windows.has_vectors(4) && gradient.layout.has_vector_rows(4));
        let start = |template, len: usize, times: usize| {
            let summary = format!("{} {:?}, {windows}", gradient.dtype(), site.node.shape);
            let mut launch = Launch::new(template, summary, len.div_ceil(THREADS * lanes), len, 2 + times / lanes);
            launch.define("lanes", lanes);
            launch.uniform("len", len);
            windows.pass_to(&mut launch);
            launch
        };
        let mut first = Launch { only_prepares: true, ..start(template!("pool_winners"), winners.layout.len(), taps) };
        first.uniform("taps", taps);
        first.stride("channel_step", windows.channels().1);
        first.read("image", &windows.image, lanes);
        first.write(&winners, lanes);

        let mut second = start(template!("unpool"), len, spanning);
        spans.iter().rev().enumerate().for_each(|(axis, &span)| second.uniform(format!("span{axis}"), span));
        second.uniform("spanning", spanning);
        second.read("winners", &winners, lanes);
        second.read("gradient", &gradient, lanes);
        second.locate("gradient", &gradient.layout);
        second.epilogue(site.epilogue(), lanes);
        Ok(Launches { list: vec![first, second], scratch: vec![winners], decision: None })
    }

    fn reference(&self, inputs: &[Array], _: &TensorType) -> Checked<Vec<Scalar>> {
        Ok(unpool(&self.0, &inputs[0], &inputs[1]))
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis == 0 || axis + 1 == node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        matches!(axis, Axis::Result(own) if own == 0 || own > self.0.len()).then(|| node.narrowed(axis, range))
    }
}
