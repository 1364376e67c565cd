//! `tilewright bench`: checks a result, then times it.

mod batch;
mod cases;
mod copies;
mod host;
mod jobs;
mod kernels;
mod language;
mod model;
mod numerics;
mod timing;

use std::io::Write;
use std::path::Path;

use clap::Args;
use serde_json::{Value, json};
use tilewright::{Gpu, Group};

use self::timing::Clock;
use crate::Result;
use crate::devices::Devices;
use crate::files::has_extension;
use crate::model::MODEL_EXTENSIONS;

#[derive(Args)]
pub struct Bench {
    /// A model to time, or a part of the names of the kernels to time [default: every kernel, or with several adapters the copies between them]
    #[arg(value_name = "MODEL|FILTER", value_parser = subject)]
    subject: Option<String>,
    /// Print a JSON line for each figure
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "For a model")]
    model: model::Options,
}

fn is_kernel(text: &str) -> bool {
    kernels::all().iter().any(|case| case.name.contains(text))
}

/// Refuses a filter that would run nothing.
fn subject(text: &str) -> std::result::Result<String, String> {
    if is_kernel(text)
        || text.contains(['/', '\\'])
        || has_extension(Path::new(text), &MODEL_EXTENSIONS)
        || Path::new(text).exists()
    {
        return Ok(text.to_owned());
    }
    let names: Vec<String> = kernels::all().into_iter().map(|case| case.name).collect();
    Err(format!("it is not a model, and no kernel's name contains it. The kernels are:\n  {}", names.join("\n  ")))
}

impl Bench {
    pub fn run(self, devices: &Devices, out: &mut impl Write) -> Result {
        let (subject, group) = (self.subject.unwrap_or_default(), devices.open_all()?);
        let report = Report { gpu: &group.gpus()[0], group: &group, devices, json: self.json };
        if subject.is_empty() && devices.count() > 1 {
            copies::run(&report, out)
        } else if is_kernel(&subject) && !Path::new(&subject).exists() {
            devices.refuse_several()?;
            kernels::run(&report, &subject, out)
        } else {
            self.model.run(&report, Path::new(&subject), out)
        }
    }
}

struct Report<'a> {
    /// The first of the group.
    gpu: &'a Gpu,
    group: &'a Group,
    devices: &'a Devices,
    json: bool,
}

impl Report<'_> {
    fn line(&self, work: &str, value: f64, unit: &str, clock: Clock) -> Value {
        let (peer, adapter) =
            (if self.devices.portable { "tilewright portable" } else { "tilewright" }, &self.gpu.adapter().name);
        json!({ "peer": peer, "work": work, "value": to_four_digits(value), "unit": unit, "clock": clock.name(), "adapter": adapter })
    }
}

fn to_four_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
