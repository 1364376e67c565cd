//! How a case is timed. Every figure is a median after a warm-up.

use std::time::{Duration, Instant};

use tilewright::{DeviceTensor, Gpu, Graph, Input, Session, Tensor, TensorInfo};

use crate::{Result, WARM_UP};

const MEASURING: Duration = Duration::from_millis(500);
/// Long enough that the one wait after a batch of queued runs does not count.
const SHORTEST_BATCH: Duration = Duration::from_millis(50);
const FEWEST_SAMPLES: usize = 3;
/// Larger than any GPU's cache.
const FLUSHED_FLOATS: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Clock {
    Device,
    Host,
}

impl Clock {
    pub fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Host => "host",
        }
    }
}

/// The seconds that the dispatches take, with their data on the device.
pub fn on_device(gpu: &Gpu, session: &mut Session, x: &DeviceTensor) -> Result<(f64, Clock)> {
    if !gpu.adapter().features.contains(&"timestamps") {
        return queued(gpu, session, x);
    }
    // As the peers' script does, write over the cache before each run, so that data comes from memory.
    let g = Graph::new();
    g.output("filled", g.constant(Tensor::scalar(0.0_f32)).broadcast_to([FLUSHED_FLOATS]));
    let mut flush = gpu.compile(g)?;
    let seconds = median(|| {
        flush.run_on_device(&[])?;
        Ok(session.time(&[("x", x)])?.as_secs_f64())
    });
    Ok((seconds?, Clock::Device))
}

/// With no timestamps: many runs in a row, over their time on the host.
fn queued(gpu: &Gpu, session: &mut Session, x: &DeviceTensor) -> Result<(f64, Clock)> {
    let mut each_of = |runs: u32| {
        let start = Instant::now();
        for _ in 0..runs {
            session.run_on_device(&[("x", x)])?;
        }
        gpu.wait()?;
        Result::Ok(start.elapsed().as_secs_f64() / f64::from(runs))
    };
    // The first run allocates its output and waits for the upload, so it says nothing of the rest.
    each_of(1)?;
    let mut runs = 1;
    while each_of(runs)? * f64::from(runs) < SHORTEST_BATCH.as_secs_f64() {
        runs *= 2;
    }
    Ok((median(|| each_of(runs))?, Clock::Host))
}

/// The seconds from inputs on the host to outputs on the host.
pub fn host_to_host(session: &mut Session, inputs: &[(&str, &dyn Input)]) -> Result<(f64, Clock)> {
    let seconds = median(|| {
        let start = Instant::now();
        session.run(inputs)?;
        Ok(start.elapsed().as_secs_f64())
    });
    Ok((seconds?, Clock::Host))
}

/// As [`host_to_host`], but for the inputs and outputs that `stay` on the device.
pub fn partly_on_device(
    gpu: &Gpu,
    session: &mut Session,
    inputs: &[(String, Tensor)],
    stay: impl Fn(&str) -> bool,
) -> Result<(f64, Clock)> {
    let uploaded = inputs.iter().map(|(name, tensor)| stay(name).then(|| gpu.upload(tensor)).transpose());
    let uploaded = uploaded.collect::<tilewright::Result<Vec<_>>>()?;
    let inputs = Vec::from_iter(inputs.iter().zip(&uploaded).map(|((name, tensor), uploaded)| {
        (name.as_str(), uploaded.as_ref().map_or(tensor as &dyn Input, |own| own as &dyn Input))
    }));
    let stays = |port: &TensorInfo| stay(&port.name);
    if session.outputs().iter().all(stays) || !session.inputs().iter().chain(session.outputs()).any(stays) {
        return Err("--on-device must match an input or an output, and leave an output to wait for".into());
    }
    let seconds = median(|| {
        let start = Instant::now();
        for (_, output) in session.run_on_device(&inputs)?.iter().filter(|(name, _)| !stay(name)) {
            output.read()?;
        }
        Ok(start.elapsed().as_secs_f64())
    });
    Ok((seconds?, Clock::Host))
}

/// As [`host_to_host`], and fails if a run allocates.
pub fn round_trip(gpu: &Gpu, session: &mut Session, x: &Tensor) -> Result<(f64, Clock)> {
    let before = gpu.usage().allocations;
    let (seconds, _) = host_to_host(session, &[("x", x)])?;
    match gpu.usage().allocations - before {
        0 => Ok((seconds, Clock::Host)),
        buffers => Err(format!("warm runs allocated {buffers} buffers").into()),
    }
}

pub fn median(mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        sample()?;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < FEWEST_SAMPLES || start.elapsed() < MEASURING {
        samples.push(sample()?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}
