//! Times a copy from the first device to the second, beside its two halves, and a sum over all devices.

use std::io::Write;
use std::time::Instant;

use tilewright::{Gpu, ReduceOp, Tensor};

use super::timing::{Clock, median};
use super::{Report, to_four_digits};
use crate::Result;

const LEN: usize = 64 << 20;

pub(super) fn run(report: &Report<'_>, out: &mut impl Write) -> Result {
    let (group, gpus) = (report.group, report.group.gpus());
    let (data, times) =
        (Tensor::new([LEN], Vec::from_iter((0..LEN).map(|place| (place % 65_521) as f32)))?, gpus.len() as f32);
    let all = group.broadcast(&gpus[0].upload(&data)?)?;
    let (copy, sum) = (all[0].copy_to(&gpus[1])?.read()?, group.all_reduce(&all, ReduceOp::Sum)?[1].read()?);
    let is_sum = sum.as_slice::<f32>()?.iter().zip(data.as_slice::<f32>()?).all(|(sum, own)| *sum == times * own);
    if copy.as_bytes() != data.as_bytes() || !is_sum {
        return Err("a copy or a sum between the devices is wrong".into());
    }
    let works: [(&str, &dyn Fn() -> tilewright::Result<()>); 4] = [
        ("read back", &|| all[0].read().map(drop)),
        ("upload", &|| gpus[1].upload(&data).map(drop)),
        ("copy between devices", &|| all[0].copy_to(&gpus[1]).map(drop)),
        ("all-reduce", &|| group.all_reduce(&all, ReduceOp::Sum).map(drop)),
    ];
    for (name, work) in works {
        let seconds = median(|| {
            let start = Instant::now();
            work().and_then(|()| gpus.iter().try_for_each(Gpu::wait))?;
            Ok(start.elapsed().as_secs_f64())
        })?;
        let (work, rate) = (format!("{name} 256 MiB"), 4.0 * LEN as f64 / seconds / 1e9);
        match report.json {
            true => writeln!(out, "{}", report.line(&work, rate, "GB/s", Clock::Host)),
            false => writeln!(out, "{work:<30}{} GB/s", to_four_digits(rate)),
        }?;
    }
    Ok(())
}
