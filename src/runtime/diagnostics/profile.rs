//! Times each dispatch of a run.

use std::mem::take;
use std::time::Duration;

use web_time::Instant;

use crate::compile::{DispatchInfo, Job, Plan};
use crate::error::Result;
use crate::kernels::Dtypes;
use crate::runtime::gpu::Recording;
use crate::runtime::session::{Delivery, Input, Run, Runner, Session};
use crate::support::background::ensure_wanted;
use crate::tensor::DType;

/// Where one run's time went.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// In the order in which they ran.
    pub dispatches: Vec<DispatchProfile>,
    /// The run's inputs, to the device.
    pub inputs: HostTransfer,
    /// The run's outputs, to the host.
    pub outputs: HostTransfer,
    /// For a model that is split over several devices, what went from each to the next.
    pub between_devices: HostTransfer,
    /// All the weights that the session has so far read, uploaded and rearranged.
    pub weights: HostTransfer,
    /// All the time that the session has so far spent on compiling shaders.
    pub compile_time: Duration,
    /// The most device memory that the [`Gpu`](crate::Gpu) has held.
    pub peak_bytes: u64,
}

/// Bytes that went between the host and the device.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct HostTransfer {
    /// As they lie on the device.
    pub bytes: u64,
    /// By the host's clock, with the wait for the device.
    pub time: Duration,
}

/// One dispatch of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DispatchProfile {
    /// What it does.
    pub info: DispatchInfo,
    /// The rank of its device in a [`Group`](crate::Group), or else 0.
    pub device: usize,
    /// From the start of the first dispatch, by the device's clock.
    pub start: Duration,
    /// By the device's clock.
    pub time: Duration,
    /// The arithmetic that its result needs. A multiply-add is two, and any other function one. A custom kernel's is
    /// not known, and counts as none.
    pub flops: u64,
    /// What it must read and write, with each element counted once.
    pub bytes: u64,
    /// Whether it is a matmul of f16, which has a peak of its own.
    pub(super) is_half: bool,
}

impl Profile {
    /// The sum of the dispatches' times.
    pub fn device_time(&self) -> Duration {
        self.dispatches.iter().map(|dispatch| dispatch.time).sum()
    }

    /// This run, and then one on the next device of a [`Group`](crate::Group), which took its outputs.
    #[must_use]
    pub fn followed_by(mut self, next: Self) -> Self {
        let both = |a: HostTransfer, b: HostTransfer| HostTransfer { bytes: a.bytes + b.bytes, time: a.time + b.time };
        let crossing = HostTransfer { time: self.outputs.time + next.inputs.time, ..self.outputs };
        let (device, end) = self.dispatches.last().map_or(Default::default(), |own| (own.device, own.start + own.time));
        let later = |own: DispatchProfile| DispatchProfile {
            device: device + 1,
            start: own.start + end + crossing.time,
            ..own
        };
        self.dispatches.extend(next.dispatches.into_iter().map(later));
        Self {
            outputs: next.outputs,
            between_devices: both(self.between_devices, crossing),
            weights: both(self.weights, next.weights),
            compile_time: self.compile_time + next.compile_time,
            peak_bytes: self.peak_bytes.max(next.peak_bytes),
            ..self
        }
    }
}

impl DispatchProfile {
    /// Its FLOP/s.
    pub fn flops_per_second(&self) -> f64 {
        self.flops as f64 / self.seconds()
    }

    /// Its bytes a second.
    pub fn bytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.seconds()
    }

    /// Its arithmetic intensity.
    pub fn flops_per_byte(&self) -> f64 {
        self.flops as f64 / self.bytes.max(1) as f64
    }

    /// A clock that is coarse may give no time at all.
    pub(super) fn seconds(&self) -> f64 {
        self.time.as_secs_f64().max(1e-9)
    }
}

impl Session {
    /// Runs, and times each dispatch by the device's clock. It needs the `timestamps` feature of
    /// [`AdapterInfo`](crate::AdapterInfo), and costs other runs nothing.
    ///
    /// It is a whole run, so it moves any state on. Each dispatch has a pass to itself and none overlap, so
    /// together they take longer than in a plain run. A GPU needs a second of work to reach its clock rate.
    ///
    /// ```
    /// use tilewright::{DType, Gpu, Graph, Tensor};
    ///
    /// let (gpu, g) = (Gpu::new()?, Graph::new());
    /// let x = g.input("x", DType::F32, [64, 64]);
    /// g.output("y", x.matmul(x).relu().softmax(-1));
    ///
    /// let profile = gpu.compile(g)?.profile(&[("x", &Tensor::new([64, 64], vec![0.5_f32; 4096])?)])?;
    /// for dispatch in &profile.dispatches {
    ///     println!("{} took {:?}, for {:?}", dispatch.info.kernel, dispatch.time, dispatch.info.nodes);
    /// }
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    pub fn profile(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Profile> {
        crate::block_on(self.profile_async(inputs))
    }

    /// The async form of [`profile`](Self::profile).
    pub async fn profile_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Profile> {
        self.gpu().check_timestamps()?;
        let (_, profiler) = self.execute(inputs, Delivery::Host, Profiler::default()).await?;
        let (peak_bytes, spent) = (self.gpu().usage().peak_bytes, &self.executor.get().await.preparer.spent);
        let weights = HostTransfer { bytes: spent.weight_bytes, time: spent.on_weights };
        Ok(Profile { weights, compile_time: spent.on_shaders, peak_bytes, ..profiler.profile })
    }
}

#[derive(Default)]
struct Profiler {
    profile: Profile,
    /// When the first dispatch began.
    zero: Option<u64>,
}

impl Runner for Profiler {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let (Run { gpu, plan, mut recording, .. }, profile) = (run, &mut self.profile);
        gpu.wait_async().await?;
        ensure_wanted()?;
        let (writes, start) = (take(&mut recording.writes), Instant::now());
        profile.inputs.bytes += writes.iter().map(|(.., bytes)| bytes.len() as u64).sum::<u64>();
        gpu.submit(Recording { writes, ..Recording::default() }, |_, _| {}).await?;
        gpu.wait_async().await?;
        profile.inputs.time += start.elapsed();

        let mut commands = take(&mut recording.commands);
        for (index, span) in gpu.time_each(&mut Vec::from_iter(commands.chunks_mut(1))).await?.into_iter().enumerate() {
            let (dispatch, zero) = (&plan.dispatches[index], *self.zero.get_or_insert(span.start));
            profile.dispatches.push(DispatchProfile {
                info: plan.describe(index),
                device: 0,
                start: Duration::from_nanos(span.start.saturating_sub(zero)),
                time: Duration::from_nanos(span.end - span.start),
                flops: dispatch.flops,
                bytes: dispatch.bytes,
                is_half: is_half(plan, dispatch.job),
            });
        }

        let start = Instant::now();
        profile.outputs.bytes += recording.reads.iter().map(|(.., len)| len).sum::<u64>();
        gpu.submit(recording, receive).await?;
        profile.outputs.time += start.elapsed();
        Ok(None)
    }
}

fn is_half(plan: &Plan, job: Job) -> bool {
    let Job::Compute(id) = job else { return false };
    let node = &plan.schedule.nodes[id];
    node.dtypes() == Some(Dtypes::TensorCores) && plan.schedule.dtype(&node.inputs[0]) == DType::F16
}
