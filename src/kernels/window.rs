//! Windows over an image: see `shaders/parts/window.wgsl`.

use std::fmt;

use super::{Kernel, Site, View};
use crate::graph::Slide;

pub(super) struct Windows {
    /// `[batch, positions.., channels]`.
    pub image: View,
    /// The channels in one group.
    pub depth: usize,
    slides: Vec<Slide>,
    /// The batch, then the windows on each axis.
    counts: Vec<usize>,
}

impl Windows {
    pub fn new(site: &Site, slides: &[Slide], groups: usize) -> Self {
        let (image, counts) = (site.input(0), site.node.shape[..=slides.len()].to_vec());
        Self { depth: image.layout.shape[slides.len() + 1] / groups, image, slides: slides.to_vec(), counts }
    }

    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn taps(&self) -> usize {
        self.slides.iter().fold(1, |taps, slide| taps.saturating_mul(slide.taps))
    }

    /// The size and stride of the last axis.
    pub fn channels(&self) -> (usize, isize) {
        self.image.layout.axes().next_back().expect("an image has channels")
    }

    pub fn has_vectors(&self, width: usize) -> bool {
        let (pixels, _) = self.image.layout.split_at(self.counts.len());
        self.channels().1 == 1 && self.depth.is_multiple_of(width) && pixels.is_aligned(width)
    }

    pub fn pass_to(&self, kernel: &mut Kernel) {
        let (image, reciprocal) = (&self.image.layout, |n: usize| (1.0 / n as f32).to_bits() as usize);
        kernel.fact("axes", self.slides.len());
        kernel.param("depth", self.depth);
        kernel.param("per_depth", reciprocal(self.depth));
        kernel.param("image_start", image.offset);
        kernel.stride("image_step", image.strides[0]);
        for (inner, (index, slide)) in self.slides.iter().enumerate().rev().enumerate() {
            kernel.param(format!("windows{inner}"), self.counts[1 + index]);
            kernel.param(format!("image_size{inner}"), image.shape[1 + index]);
            kernel.stride(format!("image_step{inner}"), image.strides[1 + index]);
            kernel.param(format!("taps{inner}"), slide.taps);
            kernel.param(format!("per_taps{inner}"), reciprocal(slide.taps));
            kernel.param(format!("stride{inner}"), slide.stride);
            kernel.param(format!("dilation{inner}"), slide.dilation);
            kernel.stride(format!("before{inner}"), slide.before);
        }
    }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taps: Vec<String> = self.slides.iter().map(|slide| slide.taps.to_string()).collect();
        write!(f, "windows of {}", taps.join("x"))
    }
}
