//! A profile, in the figures that the table and the page both show.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tilewright::{AdapterInfo, DispatchProfile, HostTransfer, Peaks, Profile};

pub const COLUMNS: [&str; 6] = ["µs", "GFLOP/s", "GB/s", "FLOP/B", "of peak", "bound"];

pub struct Report<'a> {
    pub model: String,
    pub adapter: &'a AdapterInfo,
    pub profile: Profile,
    pub peaks: Peaks,
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// For a person to read.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&least| value > 0.0 && value < least).count();
    format!("{value:.decimals$}")
}

impl Report<'_> {
    /// The figures of the whole run, each with its name.
    pub fn totals(&self) -> Vec<(&'static str, String)> {
        let (Self { profile, peaks, .. }, bytes) = (self, indicatif::HumanBytes);
        let time = |time: Duration| format!("{} ms", rounded(time.as_secs_f64() * 1e3));
        let moved = |transfer: HostTransfer| format!("{} in {}", bytes(transfer.bytes), time(transfer.time));
        let [flops, half, rate] =
            [peaks.flops_per_second, peaks.half_flops_per_second, peaks.bytes_per_second].map(|own| rounded(own / 1e9));
        let launch = rounded(microseconds(peaks.launch));
        let crossed =
            Some(profile.between_devices).filter(|own| own.bytes > 0).map(|own| ("between devices", moved(own)));
        let mut totals = vec![
            ("dispatches", format!("{} in {}", profile.dispatches.len(), time(profile.device_time()))),
            ("inputs to the device", moved(profile.inputs)),
            ("outputs to the host", moved(profile.outputs)),
            ("weights, once", moved(profile.weights)),
            ("compiling, once", time(profile.compile_time)),
            ("peak device memory", bytes(profile.peak_bytes).to_string()),
            ("measured peaks", format!("{flops} GFLOP/s ({half} in f16), {rate} GB/s, {launch} µs a launch")),
        ];
        totals.splice(2..2, crossed);
        totals
    }

    /// Each kernel with its dispatches and their time, longest first.
    pub fn kernels(&self) -> Vec<(&str, usize, Duration)> {
        let mut kernels = BTreeMap::<&str, (usize, Duration)>::new();
        for dispatch in &self.profile.dispatches {
            let (count, time) = kernels.entry(&dispatch.info.kernel).or_default();
            (*count, *time) = (*count + 1, *time + dispatch.time);
        }
        let mut kernels = Vec::from_iter(kernels.into_iter().map(|(kernel, (count, time))| (kernel, count, time)));
        kernels.sort_by_key(|&(.., time)| Reverse(time));
        kernels
    }

    /// The cells under [`COLUMNS`].
    pub fn figures(&self, dispatch: &DispatchProfile) -> [String; 6] {
        [
            rounded(microseconds(dispatch.time)),
            rounded(dispatch.flops_per_second() / 1e9),
            rounded(dispatch.bytes_per_second() / 1e9),
            rounded(dispatch.flops_per_byte()),
            format!("{:.0}%", 100.0 * self.peaks.share(dispatch)),
            self.peaks.bound(dispatch).to_string(),
        ]
    }
}
