//! `tilewright bench`: checks each case's result, then times it.

mod cases;
mod timing;

use std::io::Write;

use serde_json::json;
use tilewright::Gpu;

use self::cases::{Amount, Case};
use self::timing::Clock;
use crate::Result;

/// Refuses a filter that would run nothing.
pub fn filter(text: &str) -> std::result::Result<String, String> {
    let names: Vec<String> = cases::all().into_iter().map(|case| case.name).collect();
    if names.iter().any(|name| name.contains(text)) {
        Ok(text.to_owned())
    } else {
        Err(format!("no case's name contains it. The cases are:\n  {}", names.join("\n  ")))
    }
}

struct Figure {
    value: f64,
    unit: &'static str,
    seconds: f64,
    error: f64,
    clock: Clock,
}

pub fn run(gpu: &Gpu, filter: &str, json: bool, portable: bool, out: &mut impl Write) -> Result {
    if !json {
        writeln!(out, "{}\n{:<28}{:>18}{:>14}{:>10}  clock", gpu.adapter(), "work", "speed", "time", "error")?;
    }
    for case in cases::all().iter().filter(|case| case.name.contains(filter)) {
        let work = &case.name;
        let Figure { value, unit, seconds, error, clock } =
            measure(gpu, case).map_err(|error| format!("{work}: {error}"))?;
        let (value, clock) = (to_four_digits(value), clock.name());
        if json {
            let peer = if portable { "tilewright portable" } else { "tilewright" };
            let adapter = &gpu.adapter().name;
            writeln!(
                out,
                "{}",
                json!({ "peer": peer, "work": work, "value": value, "unit": unit, "clock": clock, "adapter": adapter })
            )?;
        } else {
            writeln!(
                out,
                "{work:<28}{value:>10} {unit:<7}{:>11} ms{error:>10.1e}  {clock}",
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
        Amount::RoundTrip => (seconds * 1e6, "us"),
    };
    Ok(Figure { value, unit, seconds, error, clock })
}

fn to_four_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
