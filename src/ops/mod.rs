//! Operations that are made of others. They add methods to [`Value`](crate::Value) and [`Graph`](crate::Graph), and
//! nothing to the logical graph's list.

mod attention;
mod audio;
mod detection;
mod fourier;
mod generators;
mod losses;
mod operators;
mod pooling;
mod random;
mod recurrent;
mod resampling;
mod sampling;
mod standardizing;

pub use audio::{Mel, Taper};
pub(crate) use fourier::Fourier;
pub(crate) use random::RUNS;
pub use random::Random;
pub use resampling::{Border, Interpolation};
#[cfg(feature = "onnx")]
pub(crate) use {
    generators::check_table,
    recurrent::{Activation, Layers},
    resampling::Filter,
    sampling::Span,
};
