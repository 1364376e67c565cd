//! Times each kernel, with its data on the device.

use std::io::Write;

use tilewright::Gpu;

use super::cases::{self, Amount, Case};
use super::timing::{self, Clock};
use super::{Report, numerics, to_four_digits};
use crate::Result;

struct Figure {
    value: f64,
    unit: &'static str,
    seconds: f64,
    error: f64,
    clock: Clock,
}

pub fn all() -> Vec<Case> {
    cases::all().into_iter().chain(numerics::all()).collect()
}

pub fn run(report: &Report<'_>, filter: &str, out: &mut impl Write) -> Result {
    let Report { gpu, json, .. } = *report;
    if !json {
        writeln!(out, "{}\n{:<30}{:>18}{:>14}{:>10}  clock", gpu.adapter(), "work", "speed", "time", "error")?;
    }
    for case in all().iter().filter(|case| case.name.contains(filter)) {
        let work = &case.name;
        let Figure { value, unit, seconds, error, clock } =
            measure(gpu, case).map_err(|error| format!("{work}: {error}"))?;
        if json {
            writeln!(out, "{}", report.line(work, value, unit, clock))?;
        } else {
            let (value, clock) = (to_four_digits(value), clock.name());
            writeln!(
                out,
                "{work:<30}{value:>10} {unit:<7}{:>11} ms{error:>10.1e}  {clock}",
                to_four_digits(seconds * 1e3)
            )?;
        }
    }
    Ok(())
}

fn measure(gpu: &Gpu, case: &Case) -> Result<Figure> {
    let work = (case.make)()?;
    let mut session = gpu.compile(work.graph)?;
    let error = (work.error)(&work.input, &session.run(&[("x", &work.input)])?["y"])?;
    if error.is_nan() || error > work.tolerance {
        return Err(
            format!("the result is wrong: its error is {error:.1e}, and the limit is {:.0e}", work.tolerance).into()
        );
    }
    let (seconds, clock) = match work.amount {
        Amount::RoundTrip => timing::round_trip(gpu, &mut session, &work.input)?,
        _ => timing::on_device(gpu, &mut session, &gpu.upload(&work.input)?)?,
    };
    let (value, unit) = match work.amount {
        Amount::Flops(flops) => (flops / seconds / 1e12, "TFLOP/s"),
        Amount::Bytes(bytes) => (bytes / seconds / 1e9, "GB/s"),
        Amount::Time | Amount::RoundTrip => (seconds * 1e6, "us"),
    };
    Ok(Figure { value, unit, seconds, error, clock })
}
