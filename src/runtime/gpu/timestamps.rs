//! Times each command by the device's clock.

use std::ops::Range;

use super::submit::{fitting, in_order};
use super::{Command, Gpu, Purpose};
use crate::compile::MOST_WORK;
use crate::error::{Error, Result};

/// A query set holds at most 4,096 timestamps.
const MOST_PASSES: usize = 2048;

impl Gpu {
    pub(crate) fn check_timestamps(&self) -> Result<()> {
        let reason = "the device has no timestamp queries. They need an adapter that has them, and a device that \
                      is not portable or that an app opened with TIMESTAMP_QUERY";
        let missing = || Error::unsupported("timing on the device", reason);
        self.capabilities().timestamps.then_some(()).ok_or_else(missing)
    }

    /// Runs each group of commands in a pass of its own, and gives its start and end in nanoseconds.
    pub(crate) async fn time_each(&self, mut groups: &mut [&mut [Command<'_>]]) -> Result<Vec<Range<u64>>> {
        let (device, mut spans) = (&self.0.device, Vec::new());
        // In fixed point, because a clock that counts from 1970 has more digits than an f64.
        let period = (f64::from(self.0.queue.get_timestamp_period()) * 65536.0) as u128;
        let nanoseconds = |ticks: u64| ((u128::from(ticks) * period) >> 16) as u64;
        while !groups.is_empty() {
            let works = groups.iter().map(|group| group.iter().map(|own| own.work * own.repeats as u64).sum());
            let (passes, after) = groups.split_at_mut(fitting(works, MOST_WORK).min(MOST_PASSES));
            let (count, bytes) = (2 * passes.len() as u32, 16 * passes.len() as u64);
            let resolved = self.allocate(bytes, Purpose::Timestamps).await?;
            let submit = || {
                let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
                let query_set = &device.create_query_set(&descriptor);
                let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
                for (commands, first) in passes.iter_mut().zip((0..).step_by(2)) {
                    let stamps = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: Some(first),
                        end_of_pass_write_index: Some(first + 1),
                    };
                    let order = in_order(commands);
                    self.launch(&mut encoder, commands, &order, Some(stamps));
                }
                encoder.resolve_query_set(query_set, 0..count, resolved.raw(), 0);
                self.0.queue.submit([encoder.finish()]);
            };
            self.scoped(|| "timing a run".into(), submit).await?;
            let span = |pair: &[u8]| {
                let [start, end] = bytemuck::pod_read_unaligned::<[u64; 2]>(pair).map(nanoseconds);
                start..end.max(start)
            };
            self.read(&resolved, bytes, |stamps| spans.extend(stamps.chunks(16).map(span))).await?;
            groups = after;
        }
        Ok(spans)
    }
}
