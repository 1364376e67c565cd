//! `tilewright check` with no model: a sample of every kernel, on this device.

use std::env::consts::{ARCH, OS};
use std::io::Write;
use std::time::Instant;

use tilewright::{Error, Gpu, Graph, Mismatch};

use super::samples::{Inputs, SAMPLES, Sample};
use crate::{Result, tensors};

pub fn run(gpu: &Gpu, out: &mut impl Write) -> Result {
    let (start, mut failed) = (Instant::now(), Vec::new());
    gpu.prove_features()?;
    for &(name, sample) in SAMPLES {
        match check(gpu, sample) {
            Ok(()) => writeln!(out, "ok      {name}")?,
            // That says nothing of the device.
            Err(error) if matches!(error.downcast_ref(), Some(Error::OverBudget { .. })) => return Err(error),
            Err(error) => {
                writeln!(out, "FAILED  {name}: {error}")?;
                failed.push(name);
            }
        }
    }
    let adapter = gpu.adapter();
    let off = String::from_iter(adapter.turned_off.iter().map(|(name, reason)| format!("; no {name}: {reason}")));
    let features = if adapter.features.is_empty() { "none".into() } else { adapter.features.join(", ") };
    let failures = if failed.is_empty() { String::new() } else { format!("; FAILED: {}", failed.join(", ")) };
    writeln!(out, "\nFor a report, paste this line:")?;
    writeln!(
        out,
        "tilewright {} on {OS} {ARCH}; {adapter}; driver {:?}; features: {features}{off}; {} of {} samples right in {:.0} s{failures}",
        env!("CARGO_PKG_VERSION"),
        adapter.driver,
        SAMPLES.len() - failed.len(),
        SAMPLES.len(),
        start.elapsed().as_secs_f64().ceil(),
    )?;
    if failed.is_empty() { Ok(()) } else { Err("this device gets some kernels wrong: try --portable".into()) }
}

fn check(gpu: &Gpu, sample: Sample) -> Result {
    let g = Graph::new();
    let inputs = Inputs::new(&g);
    g.output("y", sample(&inputs)?);
    let named = inputs.into_named();
    match gpu.compile(g)?.check(&tensors::borrowed(&named))?.mismatch {
        None => Ok(()),
        Some(Mismatch { info, len, wrong, got, expected, .. }) => {
            Err(format!("{wrong} of {len} are wrong in {}. The first is {got:e}, not {expected:e}", info.summary)
                .into())
        }
    }
}
