//! A profile, as one page with no script.

use std::ops::RangeInclusive;

use minijinja::{Environment, Value, context};

use super::report::{COLUMNS, Report, microseconds, rounded};
use crate::Result;

/// Of the roofline's plot, in its own units.
const WIDTH: f64 = 880.0;
const HEIGHT: f64 = 360.0;

/// A logarithmic axis, over whole powers of ten.
struct Axis {
    powers: RangeInclusive<i32>,
    length: f64,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64> + Clone, length: f64) -> Self {
        let powers = values.filter(|value| value.is_normal()).map(|value| value.log10().floor() as i32);
        Self { powers: powers.clone().min().unwrap_or(0)..=powers.max().unwrap_or(0) + 1, length }
    }

    fn place(&self, value: f64) -> f64 {
        let (least, most) = (f64::from(*self.powers.start()), f64::from(*self.powers.end()));
        (self.length * (value.log10() - least) / (most - least) * 10.0).round() / 10.0
    }

    fn ticks(&self) -> Vec<Value> {
        let tick = |value: f64| context! { at => self.place(value), label => value.to_string() };
        self.powers.clone().map(|power| tick(10_f64.powi(power))).collect()
    }
}

pub fn page(report: &Report<'_>) -> Result<String> {
    let Report { profile, peaks, .. } = report;
    let (kernels, memory) = (report.kernels(), peaks.bytes_per_second / 1e9);
    let mut roofs = vec![("f32", peaks.flops_per_second / 1e9)];
    let has_f16 = profile.dispatches.iter().any(|own| peaks.compute_for(own) > peaks.flops_per_second);
    roofs.extend(has_f16.then_some(("f16", peaks.half_flops_per_second / 1e9)));
    let points = profile.dispatches.iter().map(|own| (own.flops_per_byte(), own.flops_per_second() / 1e9));
    let points = points.chain(roofs.iter().map(|&(_, rate)| (rate / memory, rate)));
    let (across, up) =
        (Axis::over(points.clone().map(|own| own.0), WIDTH), Axis::over(points.map(|own| own.1), HEIGHT));
    let roof = |&(name, rate): &(&str, f64)| {
        let start = up.place(memory * 10_f64.powi(*across.powers.start()));
        context! { name, start, ridge => across.place(rate / memory), top => up.place(rate), rate => rounded(rate) }
    };

    let end = profile.dispatches.iter().map(|own| microseconds(own.start + own.time)).fold(1e-3, f64::max);
    let dispatch = |own: &tilewright::DispatchProfile| {
        context! {
            kernel => own.info.kernel.as_str(),
            summary => own.info.summary.as_str(),
            nodes => own.info.nodes.clone(),
            figures => report.figures(own).to_vec(),
            lane => kernels.iter().position(|(kernel, ..)| *kernel == own.info.kernel),
            left => 100.0 * microseconds(own.start) / end,
            width => 100.0 * microseconds(own.time) / end,
            x => (own.flops > 0).then(|| across.place(own.flops_per_byte())),
            y => up.place(own.flops_per_second() / 1e9),
            radius => 3.0 + 16.0 * (microseconds(own.time) / end).sqrt(),
        }
    };
    let lane = |&(name, count, time): &(&str, usize, _)| context! { name, count, time => rounded(microseconds(time)) };
    let facts = context! {
        model => report.model.as_str(),
        adapter => report.adapter.to_string(),
        totals => Vec::from_iter(report.totals().into_iter().map(|(name, figure)| context! { name, figure })),
        columns => COLUMNS.to_vec(),
        lanes => Vec::from_iter(kernels.iter().map(lane)),
        times => Vec::from_iter((0..=4).map(|quarter| rounded(end * f64::from(quarter) / 4.0))),
        dispatches => Vec::from_iter(profile.dispatches.iter().map(dispatch)),
        roofs => Vec::from_iter(roofs.iter().map(roof)),
        across => across.ticks(),
        up => up.ticks(),
        width => WIDTH,
        height => HEIGHT,
    };
    // The name's ending has every value escaped.
    Ok(Environment::new().render_named_str("report.html", include_str!("report.html"), facts)?)
}
