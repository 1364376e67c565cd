//! Windows over an image: see `shaders/parts/window.wgsl`.

use std::fmt;
use std::ops::Range;

use super::{BufferView, Launch, Site};
use crate::ir::WindowAxis;
use crate::kernels::{Axis, Node, Op};

pub(crate) struct Windows {
    /// `[batch, positions.., channels]`.
    pub image: BufferView,
    /// What lies around an image of bytes, in place of zeros.
    pub padding: Option<BufferView>,
    /// The channels in one group.
    pub group_channels: usize,
    /// Whether a matmul sums over the windows, rather than over their taps and channels.
    pub lie_along_k: bool,
    axes: Vec<WindowAxis>,
    /// The batch, then the windows on each axis.
    counts: Vec<usize>,
}

impl Windows {
    pub fn new(site: &Site, axes: &[WindowAxis], groups: usize) -> Self {
        Self::with_counts(site.input(0), axes, groups, &site.node.shape)
    }

    /// `counts` starts with the batch, and the windows on each axis.
    pub fn with_counts(image: BufferView, axes: &[WindowAxis], groups: usize, counts: &[usize]) -> Self {
        Self {
            group_channels: image.layout.shape[axes.len() + 1] / groups,
            image,
            padding: None,
            axes: axes.to_vec(),
            counts: counts[..=axes.len()].to_vec(),
            lie_along_k: false,
        }
    }

    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn taps(&self) -> usize {
        self.axes.iter().fold(1, |taps, along| taps.saturating_mul(along.taps))
    }

    /// The size and stride of the last axis.
    pub fn channels(&self) -> (usize, isize) {
        self.image.layout.axes().next_back().expect("an image has channels")
    }

    pub fn has_vectors(&self, width: usize) -> bool {
        let (pixels, _) = self.image.layout.split_at(self.counts.len());
        self.channels().1 == 1 && self.group_channels.is_multiple_of(width) && pixels.is_aligned(width)
    }

    pub fn pass_to(&self, launch: &mut Launch) {
        let (image, reciprocal) = (&self.image.layout, |n: usize| (1.0 / n as f32).to_bits() as usize);
        launch.define("axes", self.axes.len());
        launch.uniform("group_channels", self.group_channels);
        launch.uniform("per_group_channels", reciprocal(self.group_channels));
        launch.uniform("image_start", image.offset);
        launch.stride("image_step", image.strides[0]);
        for (inner, (index, along)) in self.axes.iter().enumerate().rev().enumerate() {
            launch.uniform(format!("windows{inner}"), self.counts[1 + index]);
            if self.lie_along_k {
                launch.uniform(format!("per_windows{inner}"), reciprocal(self.counts[1 + index]));
            }
            launch.uniform(format!("image_size{inner}"), image.shape[1 + index]);
            launch.stride(format!("image_step{inner}"), image.strides[1 + index]);
            launch.uniform(format!("taps{inner}"), along.taps);
            launch.uniform(format!("per_taps{inner}"), reciprocal(along.taps));
            launch.uniform(format!("stride{inner}"), along.stride);
            launch.uniform(format!("dilation{inner}"), along.dilation);
            launch.stride(format!("before{inner}"), along.before);
        }
    }
}

/// The [part](crate::kernels::Kernel::part) of a node with this `window`, whose image is cut down to what its windows
/// reach. `op` makes its kernel of the window that it then has.
pub(crate) fn narrow_windows(
    node: &Node,
    window: &[WindowAxis],
    axis: Axis,
    range: Range<usize>,
    op: impl Fn(Vec<WindowAxis>) -> Op,
) -> Node {
    let (mut part, mut window) = (node.narrowed(axis, range.clone()), window.to_vec());
    if let Axis::Result(axis @ 1..) = axis
        && axis <= window.len()
        && !range.is_empty()
    {
        // It keeps at least one element.
        let (along, image) = (&mut window[axis - 1], &mut part.inputs[0]);
        let inside = |position: isize| position.clamp(0, image.shape()[axis] as isize - 1);
        let first = along.position(range.start, 0);
        let (start, last) = (inside(first), inside(along.position(range.end - 1, along.taps - 1)));
        *image = image.narrowed(axis, start as usize..last as usize + 1);
        along.before = start - first;
    }
    Node { op: op(window), ..part }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taps: Vec<String> = self.axes.iter().map(|along| along.taps.to_string()).collect();
        write!(f, "windows of {}", taps.join("x"))
    }
}
