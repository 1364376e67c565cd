//! A profile, for a terminal.

use std::io::Write;

use super::report::{COLUMNS, Report, microseconds, rounded};
use crate::Result;

pub fn print(report: &Report<'_>, out: &mut impl Write) -> Result {
    let cells = |cells: &[&str]| cells.iter().map(|cell| format!("{cell:>9}")).collect::<String>();
    writeln!(out, "{}, on {}\n", report.model, report.adapter)?;
    writeln!(out, "{:>5}  {:<12}{}  nodes", "", "kernel", cells(&COLUMNS))?;
    for (index, dispatch) in report.profile.dispatches.iter().enumerate() {
        let figures = cells(&report.figures(dispatch).each_ref().map(String::as_str));
        writeln!(out, "{index:>5}  {:<12}{figures}  {}", dispatch.info.kernel, dispatch.info.nodes.join(", "))?;
    }
    writeln!(out, "\n{:>5}  {:<12}{}", "count", "kernel", cells(&["µs", "of all"]))?;
    for (kernel, count, time) in report.kernels() {
        let share = format!("{:.0}%", 100.0 * time.div_duration_f64(report.profile.device_time()));
        writeln!(out, "{count:>5}  {kernel:<12}{}", cells(&[&rounded(microseconds(time)), &share]))?;
    }
    writeln!(out)?;
    Ok(report.totals().iter().try_for_each(|(name, figure)| writeln!(out, "{name:<22}{figure}"))?)
}
