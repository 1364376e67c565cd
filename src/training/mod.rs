//! Training: a loss's graph, its gradients and an optimiser's update, as one run over state on the device.

#[cfg(feature = "weights")]
mod checkpoint;
mod forward;
mod options;
#[cfg(not(target_family = "wasm"))]
mod parallel;
mod parameters;
mod step;
mod trainer;

pub use forward::Forward;
pub use options::TrainOptions;
pub use trainer::{StepReport, Trainer};
