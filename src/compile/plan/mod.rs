//! The dispatch list and buffer assignment, as plain data.

mod describe;
mod display;
mod memory;
mod planner;
mod states;
mod waves;

use std::ops::Range;
use std::sync::Arc;

pub use describe::DispatchInfo;
pub(crate) use planner::plan;
pub(crate) use waves::Turn;

use crate::error::{Error, Result};
use crate::ir::{NodeId, Port};
use crate::kernels::{Capabilities, Decision, Derived, Schedule, Shader, Storage};
use crate::tensor::{Constant, DType, WeightKey, checked_len, pieces};

/// What a session does for one set of input shapes. Print it to see its dispatches and its memory.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(crate) dispatches: Vec<Dispatch>,
    /// The bytes of each scratch buffer, largest first.
    pub(crate) scratch: Vec<u64>,
    pub(crate) inputs: Vec<Transfer>,
    pub(crate) outputs: Vec<Transfer>,
    pub(crate) states: Vec<Transfer>,
    pub(crate) weights: Vec<Weight>,
    /// Whether any dispatch binds the status word.
    pub(crate) has_status: bool,
    /// What each code of the status word means, from code 1 on.
    pub(crate) errors: Arc<[Error]>,
    /// As the passes left it, with the place of each node that has one.
    pub(crate) schedule: Schedule,
    pub(crate) places: Vec<Option<Place>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    /// See [`DispatchInfo::kernel`].
    pub name: String,
    pub shader: Shader,
    pub uniforms: Vec<u32>,
    /// A place for each storage buffer of the shader.
    pub places: Vec<Place>,
    /// How many bytes of each it sees, unless it sees all.
    pub bound_bytes: Vec<u64>,
    pub grid: [u32; 3],
    /// See [`Launch::repeats`](crate::kernels::Launch::repeats).
    pub repeats: usize,
    /// See [`Launch::work`](crate::kernels::Launch::work).
    pub work: u64,
    pub summary: String,
    pub job: Job,
    pub turn: Turn,
    /// Which of its places the barrier before its wave must wait for.
    pub awaited: Vec<usize>,
    #[cfg_attr(target_family = "wasm", allow(dead_code, reason = "a browser does not tune"))]
    pub decision: Option<Decision>,
    pub flops: u64,
    pub bytes: u64,
}

/// What a dispatch is a part of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Job {
    Compute(NodeId),
    /// The copy of a node's result to a state, by the number of its assignment.
    Assign(usize),
}

/// A buffer, by its place in one of the plan's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Scratch(usize),
    Input { index: usize, piece: usize },
    Output { index: usize, piece: usize },
    State { index: usize, piece: usize },
    Weight(usize),
    Status,
}

/// A tensor that enters or leaves a run, as it lies on the device.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub port: Port,
    pub storage: Storage,
    /// The elements in each of its buffers.
    pub pieces: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Weight {
    pub key: WeightKey,
    pub bytes: u64,
    pub recipe: Recipe,
}

#[derive(Clone, Debug)]
pub(crate) enum Recipe {
    Upload(Constant, Storage),
    Derive(Arc<Derived>),
}

/// The most work in one dispatch or submission: under a second on a laptop's integrated GPU, where
/// Windows resets a device that is busy for two.
pub(crate) const MOST_WORK: u64 = 80_000_000_000;

impl Plan {
    /// The number of dispatches in a run. One that is repeated, for each step of a recurrent layer, counts once.
    pub fn dispatch_count(&self) -> usize {
        self.dispatches.len()
    }

    /// The device memory that a run needs, in bytes: weights, state, inputs, outputs and scratch.
    pub fn device_bytes(&self) -> u64 {
        self.weights.iter().map(|weight| weight.bytes).sum::<u64>() + self.working_bytes()
    }

    /// All but the weights.
    pub(crate) fn working_bytes(&self) -> u64 {
        let transfers = self.states.iter().chain(&self.inputs).chain(&self.outputs);
        transfers.flat_map(Transfer::buffer_bytes).sum::<u64>() + self.scratch.iter().sum::<u64>()
    }

    /// The size of each buffer, by its use.
    fn memory(&self) -> [(&'static str, Vec<u64>); 5] {
        let sizes = |transfers: &[Transfer]| transfers.iter().flat_map(Transfer::buffer_bytes).collect();
        [
            ("weights", self.weights.iter().map(|weight| weight.bytes).collect()),
            ("state", sizes(&self.states)),
            ("inputs", sizes(&self.inputs)),
            ("outputs", sizes(&self.outputs)),
            ("scratch", self.scratch.clone()),
        ]
    }
}

impl Transfer {
    pub fn new(port: Port, capabilities: &Capabilities) -> Self {
        let pieces = pieces(&port.shape, capabilities.binding_elements(port.dtype));
        let (storage, pieces) = (Storage::of(port.dtype, capabilities), pieces.into_iter().map(|piece| piece.elements));
        Self { port, storage, pieces: pieces.collect() }
    }

    /// For a tensor that belongs to no run, in a shape that a caller gave.
    pub fn unnamed(dtype: DType, shape: &[usize], capabilities: &Capabilities) -> Result<Self> {
        checked_len(shape).map_err(|reason| Error::Tensor { reason })?;
        Ok(Self::new(Port { name: String::new(), dtype, shape: shape.to_vec() }, capabilities))
    }

    /// The bytes of each piece, without the padding of its buffer.
    pub fn data_bytes(&self) -> impl Iterator<Item = u64> {
        self.pieces.iter().map(|piece| self.storage.data_bytes(piece.len()))
    }

    pub fn buffer_bytes(&self) -> impl Iterator<Item = u64> {
        self.pieces.iter().map(|piece| self.storage.buffer_bytes(piece.len()))
    }
}
