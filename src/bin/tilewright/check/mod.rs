//! `tilewright check`.

mod device;
mod samples;

use std::io::Write;

use clap::Args;
use tilewright::Mismatch;

use crate::Result;
use crate::devices::Devices;
use crate::subject::Subject;

#[derive(Args)]
#[command(mut_arg("model", |model| model.required(false).help(MODEL)))]
#[command(mut_args(|own| if own.is_positional() { own } else { own.requires("model") }))]
pub struct Check {
    #[command(flatten)]
    subject: Option<Subject>,
}

const MODEL: &str =
    "An ONNX file, a language model, a folder, or a name on the hub [default: check a sample of every kernel]";

impl Check {
    pub fn run(&self, devices: &Devices, out: &mut impl Write) -> Result {
        match &self.subject {
            Some(subject) => model(subject, devices, out),
            None => device::run(&devices.open()?, out),
        }
    }
}

fn model(subject: &Subject, devices: &Devices, out: &mut impl Write) -> Result {
    let (gpu, mut run) = subject.load(devices)?;
    let adapter = gpu.adapter();
    writeln!(out, "tilewright {}, {}", env!("CARGO_PKG_VERSION"), subject.model.display())?;
    writeln!(out, "{adapter}, driver {:?}, with {:?}", adapter.driver, adapter.features)?;
    let check = run.check()?;
    if check.agreed == 0 && check.mismatch.is_none() {
        return Ok(writeln!(out, "There is nothing to check: with these inputs, the model has no dispatch.")?);
    }
    let Some(Mismatch { dispatch, info, len, wrong, element, got, expected, .. }) = check.mismatch else {
        return Ok(writeln!(out, "All {} dispatches agree with the reference.", check.agreed)?);
    };
    writeln!(out, "Dispatch {dispatch} is the first that differs: {}", info.summary)?;
    info.nodes.iter().try_for_each(|node| writeln!(out, "    for {node}"))?;
    writeln!(
        out,
        "{wrong} of its {len} elements are wrong. Element {element} is {got:e}, and should be {expected:e}."
    )?;
    writeln!(out, "For a bug report, add --dump FOLDER, which writes the plan and its shaders, and try --portable.")?;
    Err(format!("dispatch {dispatch} ({}) differs from the reference", info.kernel).into())
}
