//! The kernels of a backward pass, for gradients that a composition would make too slow or too large.

pub(super) mod attention;
pub(super) mod filter;
mod normalize;
pub(super) mod sum_rows;
pub(super) mod unpool;
