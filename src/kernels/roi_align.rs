//! RoI Align, with a thread for each bin and channel, which takes only that bin's own samples.

use super::prelude::*;
use crate::ir::RoiAlign;

/// A thread's loops are limited, so on a large image the rows of samples are taken in bands.
pub(super) fn lower(cx: &mut Lowering, op: &RoiAlign, x: &[Operand], result: &TensorType) -> Result<Operand> {
    let band = MOST_TRIPS / (op.columns + 2);
    cx.check(if band == 0 { Err(format!("a bin may have {MOST_TRIPS} columns of samples at most")) } else { Ok(()) })?;
    let mut take = |first: usize| cx.push(RoiAlign { rows: first..op.rows.end.min(first + band), ..*op }, x, result);
    let bands = Vec::from_iter(op.rows.clone().step_by(band).map(&mut take));
    cx.expand(&bands, &|all| Ok(all[1..].iter().fold(all[0], |a, &b| if op.is_max { a.maximum(b) } else { a + b })))
}

impl Kernel for RoiAlign {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: if self.is_max { 0 } else { 4 * self.rows.len() * self.columns },
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (images, shape, len) = (site.input(0), &site.node.shape, site.node.len());
        // Only the device knows how large the regions are. This is for some of half the image's side.
        let samples = (self.rows.len() * self.columns).div_ceil(4 * shape[1] * shape[2]);
        let summary = format!("{} {shape:?}", images.dtype());
        let mut launch = Launch::new(template!("roi_align"), summary, len.div_ceil(THREADS), len, 8 + 4 * samples);
        launch.define("is_max", self.is_max);
        launch.uniform("len", len);
        for (name, size) in ["bin_rows", "bin_columns", "channels"].into_iter().zip(&shape[1..]) {
            launch.uniform(name, *size);
        }
        for (name, size) in ["batch", "height", "width"].into_iter().zip(&images.layout.shape) {
            launch.uniform(name, *size);
        }
        launch.uniform("start", images.layout.offset);
        for (name, stride) in ["image_step", "y_step", "x_step", "channel_step"].into_iter().zip(&images.layout.strides)
        {
            launch.stride(name, *stride);
        }
        launch.uniform("first_row", self.rows.start);
        launch.uniform("end_row", self.rows.end);
        launch.uniform("end_column", self.columns);
        launch.read("images", &images, 1);
        for (index, name) in (1..).zip(["picks", "rows", "columns"]) {
            launch.read(name, &site.input(index), 1);
            launch.locate(name, &site.input(index).layout);
        }
        launch.epilogue(site.epilogue(), 1);
        Ok([launch].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[pooled]| pooled)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        match (input, axis) {
            (0, 3) | (1.., 0) => Cut::Along(axis),
            (2 | 3, 1) => Cut::Along(input - 1),
            _ => Cut::Never,
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}
