//! A profile, for programs.

use serde_json::{Value, json};
use tilewright::{DispatchProfile, HostTransfer};

use super::report::{Report, microseconds};

pub fn document(report: &Report<'_>) -> Value {
    let mut document = totals(report);
    document["dispatches"] = report.profile.dispatches.iter().map(|own| dispatch(report, own)).collect();
    document
}

/// Chrome's format, with one complete event for each dispatch.
pub fn trace(report: &Report<'_>) -> Value {
    let event = |own: &DispatchProfile| {
        let (start, time) = (microseconds(own.start), microseconds(own.time));
        json!({ "name": own.info.kernel, "cat": "dispatch", "ph": "X", "ts": start, "dur": time, "pid": 1, "tid": own.device + 1, "args": dispatch(report, own) })
    };
    let name =
        |what, name: &str| json!({ "name": what, "ph": "M", "ts": 0, "pid": 1, "tid": 1, "args": { "name": name } });
    let names = [name("process_name", &report.model), name("thread_name", &report.adapter.name)];
    let events: Value = report.profile.dispatches.iter().map(event).chain(names).collect();
    json!({ "traceEvents": events, "displayTimeUnit": "ns", "otherData": totals(report) })
}

fn totals(Report { model, adapter, profile, peaks }: &Report<'_>) -> Value {
    let moved = |own: HostTransfer| json!({ "bytes": own.bytes, "time_us": microseconds(own.time) });
    json!({
        "model": model,
        "adapter": adapter.name,
        "device_time_us": microseconds(profile.device_time()),
        "inputs": moved(profile.inputs),
        "outputs": moved(profile.outputs),
        "between_devices": moved(profile.between_devices),
        "weights": moved(profile.weights),
        "compile_time_us": microseconds(profile.compile_time),
        "peak_bytes": profile.peak_bytes,
        "peaks": {
            "flops_per_second": peaks.flops_per_second,
            "half_flops_per_second": peaks.half_flops_per_second,
            "bytes_per_second": peaks.bytes_per_second,
            "launch_us": microseconds(peaks.launch),
        },
    })
}

fn dispatch(report: &Report<'_>, own: &DispatchProfile) -> Value {
    json!({
        "kernel": own.info.kernel,
        "summary": own.info.summary,
        "device": own.device,
        "nodes": own.info.nodes,
        "start_us": microseconds(own.start),
        "time_us": microseconds(own.time),
        "flops": own.flops,
        "bytes": own.bytes,
        "flops_per_second": own.flops_per_second(),
        "bytes_per_second": own.bytes_per_second(),
        "flops_per_byte": own.flops_per_byte(),
        "share_of_peak": report.peaks.share(own),
        "bound": report.peaks.bound(own).to_string(),
    })
}
