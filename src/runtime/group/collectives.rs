//! Collectives, as copies through the host and [work](Work) on single devices.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use super::Group;
use super::work::{ReduceOp, Work};
use crate::error::{Error, Result};
use crate::runtime::diagnostics::HostTransfer;
use crate::runtime::gpu::lock;
use crate::runtime::session::{DeviceTensor, Input, Session};
use crate::support::background;

pub(super) struct Shared {
    /// By rank.
    sessions: Vec<Mutex<HashMap<Work, Session>>>,
    traffic: Mutex<HostTransfer>,
}

impl Shared {
    pub fn new(members: usize) -> Self {
        Self { sessions: (0..members).map(|_| Mutex::default()).collect(), traffic: Mutex::default() }
    }
}

/// # Collectives
///
/// One call does the work of all members. A list has a tensor for each of them, in the order of their ranks. These calls
/// block, so async code makes them within [`unblock`](crate::unblock).
impl Group {
    /// Gives every member a member's tensor.
    pub fn broadcast(&self, tensor: &DeviceTensor) -> Result<Vec<DeviceTensor>> {
        self.each(|rank| self.copy(tensor, rank, None))
    }

    /// Cuts a member's tensor along its first axis, and gives each member a part. Where the rows do not divide, the first
    /// parts have one more.
    pub fn scatter(&self, tensor: &DeviceTensor) -> Result<Vec<DeviceTensor>> {
        let parts = self.split(tensor)?;
        self.each(|rank| self.copy(&parts[rank], rank, None))
    }

    /// Joins the tensors along their first axis, on the member `root`.
    pub fn gather(&self, tensors: &[DeviceTensor], root: usize) -> Result<DeviceTensor> {
        self.check(tensors, Work::Join)?;
        self.collect(tensors, Work::Join, root)
    }

    /// The same, on every member.
    pub fn all_gather(&self, tensors: &[DeviceTensor]) -> Result<Vec<DeviceTensor>> {
        self.each(|rank| self.gather(tensors, rank))
    }

    /// Makes one tensor of the tensors, on the member `root`.
    pub fn reduce(&self, tensors: &[DeviceTensor], op: ReduceOp, root: usize) -> Result<DeviceTensor> {
        self.check(tensors, Work::Reduce(op))?;
        self.collect(tensors, Work::Reduce(op), root)
    }

    /// The same, for every member. One device computes it, so all end with the same bits.
    pub fn all_reduce(&self, tensors: &[DeviceTensor], op: ReduceOp) -> Result<Vec<DeviceTensor>> {
        self.broadcast(&self.reduce(tensors, op, 0)?)
    }

    /// Gives each member its [part](Self::scatter) of the reduced tensor, which it computes itself.
    pub fn reduce_scatter(&self, tensors: &[DeviceTensor], op: ReduceOp) -> Result<Vec<DeviceTensor>> {
        self.check(tensors, Work::Reduce(op))?;
        let parts = self.each(|rank| self.split(&tensors[rank]))?;
        self.each(|rank| {
            self.collect(&Vec::from_iter(parts.iter().map(|own| own[rank].clone())), Work::Reduce(op), rank)
        })
    }

    /// The bytes that it has copied between its members so far, and the sum of the copies' times. Those include the wait
    /// for the run that makes a tensor.
    pub fn traffic(&self) -> HostTransfer {
        *lock(&self.shared.traffic)
    }

    /// The same for any number of tensors, from any members.
    pub(crate) fn sum(&self, tensors: &[DeviceTensor], root: usize) -> Result<DeviceTensor> {
        self.collect(tensors, Work::Reduce(ReduceOp::Sum), root)
    }

    /// It may overwrite an `earlier` copy, and give that.
    pub(crate) fn copy(&self, tensor: &DeviceTensor, to: usize, earlier: Option<DeviceTensor>) -> Result<DeviceTensor> {
        let (from, start) = (self.rank_of(tensor)?, Instant::now());
        let copy = tensor.cross(
            &|error| self.blame(from, error),
            (&self.gpus[to], &|error| self.blame(to, error)),
            earlier,
        )?;
        if from != to {
            let mut traffic = lock(&self.shared.traffic);
            traffic.bytes += tensor.transfer.data_bytes().sum::<u64>();
            traffic.time += start.elapsed();
        }
        Ok(copy)
    }

    /// Does `work` for each rank, all at once.
    pub(crate) fn each<T: Send>(&self, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        at_once(self.gpus.len(), work)
    }

    fn collect(&self, tensors: &[DeviceTensor], work: Work, root: usize) -> Result<DeviceTensor> {
        if root >= self.gpus.len() {
            return Err(Error::input("root", format!("it is {root}, but the group has {} members", self.gpus.len())));
        }
        let here = at_once(tensors.len(), |number| self.copy(&tensors[number], root, None))?;
        Ok(self.run(root, work, &here)?.remove(0))
    }

    fn split(&self, tensor: &DeviceTensor) -> Result<Vec<DeviceTensor>> {
        if tensor.shape().is_empty() {
            return Err(Error::input("tensor", "it has no axis to cut along"));
        }
        self.run(self.rank_of(tensor)?, Work::Split(self.gpus.len()), std::slice::from_ref(tensor))
    }

    fn run(&self, rank: usize, work: Work, tensors: &[DeviceTensor]) -> Result<Vec<DeviceTensor>> {
        let names = Vec::from_iter((0..tensors.len()).map(|number| number.to_string()));
        let inputs = Vec::from_iter(names.iter().zip(tensors).map(|(name, own)| (name.as_str(), own as &dyn Input)));
        let mut sessions = lock(&self.shared.sessions[rank]);
        let session =
            sessions.entry(work).or_insert_with(|| self.gpus[rank].compile_source(move |request| work.graph(request)));
        let outputs = session.run_on_device(&inputs).map_err(|error| self.blame(rank, error))?;
        Ok(outputs.into_iter().map(|(_, own)| own).collect())
    }

    fn rank_of(&self, tensor: &DeviceTensor) -> Result<usize> {
        let rank = self.gpus.iter().position(|gpu| *gpu == tensor.gpu);
        rank.ok_or_else(|| Error::input("tensor", "it lies on a `Gpu` that is not of this group"))
    }

    fn check(&self, tensors: &[DeviceTensor], work: Work) -> Result<()> {
        let refusal = |reason: String| Err(Error::input("tensors", reason));
        if !tensors.iter().map(|own| &own.gpu).eq(self.gpus.iter()) {
            return refusal(format!("there must be one on each of the {} members, in their order", self.gpus.len()));
        }
        let (first, free_axes) = (&tensors[0], usize::from(work == Work::Join));
        let differs = |own: &&DeviceTensor| {
            let rest = own.shape().get(free_axes..);
            own.dtype() != first.dtype() || rest.is_none() || rest != first.shape().get(free_axes..)
        };
        match tensors.iter().find(differs) {
            Some(odd) if odd.shape().is_empty() && work == Work::Join => {
                refusal("a scalar has no axis to join along".into())
            }
            Some(odd) => {
                let axes = if work == Work::Join { "all axes but the first" } else { "shapes" };
                refusal(format!("{odd:?} does not go with {first:?}: their dtypes and {axes} must be equal"))
            }
            None if work == Work::Reduce(ReduceOp::Mean) && !first.dtype().is_float() => {
                refusal(format!("a mean takes floats, not {}", first.dtype()))
            }
            None => Ok(()),
        }
    }
}

/// It waits for all, also after one has failed.
fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let others = Vec::from_iter((1..count).map(|number| background::start(scope, move || work(number))));
        let joined = others.into_iter().map(|join| join());
        [work(0)].into_iter().chain(joined).collect()
    })
}
