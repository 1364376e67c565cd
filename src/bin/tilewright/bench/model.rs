//! Times a model from host to host.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use indicatif::HumanBytes;
use tilewright::{DType, Outputs, Precision};

use super::host::{floats, relative_error};
use super::{Report, language, timing, to_four_digits};
use crate::subject::EitherKind;
use crate::{Result, tensors};

#[derive(Args)]
pub struct Options {
    /// An npz or safetensors file of the right outputs, to check before timing
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Keep on the device the inputs and outputs whose names start so, as a decoder's cache would be
    #[arg(long, value_name = "PREFIX")]
    on_device: Vec<String>,
    #[command(flatten)]
    flags: EitherKind,
    /// Time a prompt of this many tokens, and the decoding after it [default: a prompt of 512, and decoding from an empty cache]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Time this many conversations that decode at once, each after --depth tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=super::batch::MOST_MEMBERS as i64))]
    parallel: Option<u32>,
    #[command(flatten, next_help_heading = "For a whole job")]
    job: super::jobs::Job,
}

impl Options {
    pub(super) fn run(&self, report: &Report<'_>, path: &Path, out: &mut impl Write) -> Result {
        let flags @ EitherKind { samples, running, within, .. } = &self.flags;
        if self.job.is_given() {
            report.devices.refuse_several()?;
            return self.job.run(report, path, flags, out);
        }
        match flags.is_language(Some(path))? {
            Some(true) if self.expect.is_some() || !self.on_device.is_empty() => {
                return Err("--expect and --on-device are for ONNX models".into());
            }
            Some(true) => {
                return language::run(
                    report,
                    path,
                    flags,
                    [self.depth, self.parallel].map(|flag| flag.map(|own| own as usize)),
                    out,
                );
            }
            _ if self.depth.or(self.parallel).is_some() => {
                return Err("--depth and --parallel are for language models".into());
            }
            _ => report.devices.refuse_several()?,
        }
        let (gpu, start) = (report.gpu, Instant::now());
        let model = within.open(path)?;
        let mut session = running.load(gpu, &model)?;
        let loading = start.elapsed();

        let filled = samples.fill(&model)?;
        let (inputs, start) = (tensors::borrowed(&filled.named), Instant::now());
        let outputs = session.run(&inputs).map_err(|error| filled.blame(error))?;
        let first = (loading + start.elapsed()).as_secs_f64() * 1e3;
        self.check(&outputs)?;

        let (seconds, clock) = match self.on_device.is_empty() {
            true => timing::host_to_host(&mut session, &inputs)?,
            false => timing::partly_on_device(gpu, &mut session, &filled.named, |name| {
                self.on_device.iter().any(|prefix| name.starts_with(prefix))
            })?,
        };
        let (dispatches, peak) = (session.plan(&inputs)?.dispatch_count(), gpu.usage().peak_bytes);
        if report.json {
            let precision = if self.flags.running.precision() == Precision::F16 { "f16" } else { "f32" };
            let work = format!("{} {precision}", path.file_stem().unwrap_or_default().display());
            let mut line = report.line(&work, seconds * 1e3, "ms", clock);
            (line["first_answer_ms"], line["dispatches"], line["peak_bytes"]) =
                (to_four_digits(first).into(), dispatches.into(), peak.into());
            return Ok(writeln!(out, "{line}")?);
        }
        writeln!(out, "{}, on {}", path.display(), gpu.adapter())?;
        writeln!(out, "  a run, host to host  {} ms", to_four_digits(seconds * 1e3))?;
        writeln!(out, "  load and first run   {} ms", to_four_digits(first))?;
        writeln!(out, "  dispatches           {dispatches}")?;
        Ok(writeln!(out, "  peak device memory   {}", HumanBytes(peak))?)
    }

    /// With nothing to expect, a NaN is all that can be seen to be wrong.
    fn check(&self, outputs: &Outputs) -> Result {
        let Some(path) = &self.expect else {
            for (name, tensor) in outputs.iter() {
                if floats(tensor)?.iter().any(|x| x.is_nan()) {
                    return Err(
                        format!("the output {name:?} has a NaN. Give real inputs with --inputs or --input").into()
                    );
                }
            }
            return Ok(());
        };
        for (name, expected) in tensors::read_named(path)? {
            let got = outputs.get(&name).ok_or_else(|| format!("the model gives no output {name:?}"))?;
            if got.shape() != expected.shape() {
                return Err(
                    format!("the output {name:?} has the shape {:?}, not {:?}", got.shape(), expected.shape()).into()
                );
            }
            let is_half = self.flags.running.precision() == Precision::F16 || got.dtype() != DType::F32;
            let (error, limit) =
                (relative_error(&floats(got)?, &floats(&expected)?), if is_half { 2e-2 } else { 1e-4 });
            if *got != expected && (error.is_nan() || error > limit) {
                return Err(format!(
                    "the output {name:?} is wrong: its error is {error:.1e}, and the limit is {limit:.0e}"
                )
                .into());
            }
        }
        Ok(())
    }
}
