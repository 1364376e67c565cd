//! The most that a device does, and how near a dispatch comes to it.

use std::fmt;
use std::time::Duration;

use web_time::Instant;

use super::DispatchProfile;
use crate::error::Result;
use crate::ir::{Graph, Value};
use crate::runtime::gpu::Gpu;
use crate::support::background::unblock;
use crate::tensor::DType;

/// A size is large enough once a dispatch of it takes this long.
const LONG_ENOUGH: Duration = Duration::from_millis(20);
const MEASURING: Duration = Duration::from_millis(150);

/// The best rates that tilewright's own kernels reach on a device. A maker's figures are higher.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Peaks {
    /// Of a large f32 matmul.
    pub flops_per_second: f64,
    /// Of a large f16 matmul, which is faster only on tensor cores.
    pub half_flops_per_second: f64,
    /// Read and written by a large copy.
    pub bytes_per_second: f64,
    /// The time of a dispatch that has almost no work.
    pub launch: Duration,
}

/// What a dispatch could not be faster than.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bound {
    /// Its arithmetic, at the peak rate.
    Compute,
    /// Its bytes, at the peak rate.
    Memory,
    /// The cost of any dispatch, which is more than either.
    Launch,
}

impl Peaks {
    /// The longest of a dispatch's three least times.
    pub fn bound(&self, dispatch: &DispatchProfile) -> Bound {
        match self.least_seconds(dispatch) {
            (compute, memory) if compute.max(memory) < self.launch.as_secs_f64() => Bound::Launch,
            (compute, memory) if compute >= memory => Bound::Compute,
            _ => Bound::Memory,
        }
    }

    /// A dispatch's share of the peak of compute or of memory, whichever is more. It can pass 1 where data is in a cache.
    pub fn share(&self, dispatch: &DispatchProfile) -> f64 {
        let (compute, memory) = self.least_seconds(dispatch);
        compute.max(memory) / dispatch.seconds()
    }

    /// The peak of compute that a dispatch is held to, in FLOP/s.
    pub fn compute_for(&self, dispatch: &DispatchProfile) -> f64 {
        if dispatch.is_half { self.half_flops_per_second } else { self.flops_per_second }
    }

    fn least_seconds(&self, dispatch: &DispatchProfile) -> (f64, f64) {
        (dispatch.flops as f64 / self.compute_for(dispatch), dispatch.bytes as f64 / self.bytes_per_second)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Compute => "compute",
            Self::Memory => "memory",
            Self::Launch => "launch",
        })
    }
}

impl Gpu {
    /// Measures the device, in a few seconds and up to 400 MB. It needs timestamps, as [a profile](crate::Session::profile) does.
    #[cfg(not(target_family = "wasm"))]
    pub fn peaks(&self) -> Result<Peaks> {
        crate::block_on(self.peaks_async())
    }

    /// The async form of [`peaks`](Self::peaks).
    pub async fn peaks_async(&self) -> Result<Peaks> {
        self.check_timestamps()?;
        let gpu = self.clone();
        unblock(async move || gpu.measure_peaks().await).await
    }

    async fn measure_peaks(&self) -> Result<Peaks> {
        let (product, copy): (Work, Work) = (|x| x.matmul(x), |x| -x);
        let flops = |(side, seconds): (f64, f64)| 2.0 * side.powi(3) / seconds;
        let flops_per_second = flops(self.fastest(DType::F32, 4096, product).await?);
        let half_flops_per_second = match self.capabilities().cooperative {
            Some(_) => flops(self.fastest(DType::F16, 4096, product).await?).max(flops_per_second),
            None => flops_per_second,
        };
        let (side, seconds) = self.fastest(DType::F32, 5600, copy).await?;
        let launch = Duration::from_secs_f64(self.fastest(DType::F32, 1, copy).await?.1);
        Ok(Peaks { flops_per_second, half_flops_per_second, bytes_per_second: 8.0 * side * side / seconds, launch })
    }

    /// The side of a square of up to `longest`, and the least seconds that `work` takes on it.
    async fn fastest(&self, dtype: DType, longest: usize, work: Work) -> Result<(f64, f64)> {
        let mut side = longest.min(256);
        loop {
            let (g, maker) = (Graph::new(), Graph::new());
            g.output("y", work(g.input("x", dtype, [side, side])));
            // A GPU's speed depends on its data, and zeros would flatter it.
            let ramp = maker.input("seed", DType::F32, [1]) + maker.arange(side).cast(DType::F32);
            maker.output("x", (ramp.unsqueeze(1) * ramp).sin().cast(dtype));
            let (mut session, mut maker) = (self.compile(g)?, self.compile(maker)?);
            session.executor.get().await.preparer.dump = None;
            maker.executor.get().await.preparer.dump = None;
            let made = maker.run_on_device_async(&[("seed", &self.zeros_async(DType::F32, [1]).await?)]).await?;

            session.time_async(&[("x", &made["x"])]).await?;
            let (start, mut least) = (Instant::now(), session.time_async(&[("x", &made["x"])]).await?);
            if side == longest || least >= LONG_ENOUGH {
                while start.elapsed() < MEASURING {
                    least = least.min(session.time_async(&[("x", &made["x"])]).await?);
                }
                return Ok((side as f64, least.as_secs_f64().max(1e-9)));
            }
            side = longest.min(2 * side);
        }
    }
}

type Work = for<'g> fn(Value<'g>) -> Value<'g>;
