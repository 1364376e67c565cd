//! Encodes a recording, submits it, and reads back what it asks for with one wait.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use futures_channel::oneshot;

use super::{BindGroup, Buffer, Gpu, Pace, Pipeline, Purpose, lock};
use crate::compile::{MOST_WORK, Turn};
use crate::error::Result;
use crate::support::background::{ensure_wanted, unblock};

/// A caller who never waits is held back once this many submissions are queued.
const MOST_IN_FLIGHT: usize = 64;
/// The commands in a run's first submission. Encoding one takes about a third of the time of the shortest
/// dispatch, so each submission can have that many times more, and the device never waits.
const FIRST_COMMANDS: usize = 12;
const GROWTH: usize = 3;

/// One run, as plain data: the writes, then the commands, then the reads.
#[derive(Default)]
pub(crate) struct Recording<'a> {
    /// A buffer, an offset in it, and bytes.
    pub writes: Vec<(&'a Buffer, u64, Cow<'a, [u8]>)>,
    pub commands: Vec<Command<'a>>,
    /// A buffer, a readback buffer to pass through, and a number of bytes.
    pub reads: Vec<(&'a Buffer, &'a Buffer, u64)>,
    /// Held while it is submitted in pieces, so that another thread's run on the same state does not come between them.
    pub mutex: Option<&'a Mutex<()>>,
    /// That of its session. Without one, it is submitted at once and cannot be cancelled.
    pub pace: Option<&'a Pace>,
    /// A readback buffer for two timestamps, to time the commands with.
    pub timer: Option<&'a Buffer>,
    /// Waits for more to write, once the commands are encoded. So encoding them delays nothing.
    #[cfg(not(target_family = "wasm"))]
    pub late: Option<Late<'a>>,
}

/// Gives buffers, and the bytes that they start with.
#[cfg(not(target_family = "wasm"))]
pub(crate) type Late<'a> = Box<dyn FnOnce() -> Result<Vec<(&'a Buffer, Vec<u8>)>> + Send + 'a>;

pub(crate) struct Command<'a> {
    pub pipeline: &'a Pipeline,
    pub bind_group: &'a mut BindGroup,
    pub uniforms: (&'a Buffer, Range<u64>),
    pub buffers: Vec<&'a Buffer>,
    /// See [`Dispatch::bound_bytes`](crate::compile::Dispatch::bound_bytes).
    pub bound_bytes: &'a [u64],
    pub grid: [u32; 3],
    pub repeats: usize,
    /// Of each repeat.
    pub work: u64,
    pub turn: Turn,
    /// See [`Dispatch::awaited`](crate::compile::Dispatch::awaited).
    pub awaited: &'a [usize],
}

/// Some bytes of one buffer, and the place in another where they go.
pub(crate) type Stretch<'a> = (&'a Buffer, Range<u64>, &'a Buffer, u64);

pub(super) type Mapping = oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>;

/// A submission, and what comes back from it.
pub(crate) struct Awaited {
    submission: Option<wgpu::SubmissionIndex>,
    /// The reads, and then any timer.
    mapped: Vec<(Buffer, u64, Mapping)>,
    reads: usize,
}

impl Recording<'_> {
    /// All that it uses on the device.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        let bound =
            self.commands.iter().flat_map(|command| command.buffers.iter().copied().chain([command.uniforms.0]));
        bound.chain(self.writes.iter().map(|write| write.0)).chain(self.reads.iter().map(|read| read.0))
    }
}

impl Gpu {
    /// Submits `recording`. If it reads or times anything, waits for that, and hands `receive` the
    /// bytes of each read.
    pub(crate) async fn submit(
        &self,
        recording: Recording<'_>,
        receive: impl FnMut(usize, &[u8]),
    ) -> Result<Option<Duration>> {
        let awaited = self.begin(recording).await?;
        self.finish(awaited, receive).await
    }

    /// The first half of [`submit`](Self::submit), which does not wait.
    pub(crate) async fn begin(&self, mut recording: Recording<'_>) -> Result<Awaited> {
        let submission = self.scoped(|| "submitting a run".into(), || self.encode(&mut recording)).await??;
        let map = |(readback, len): (&Buffer, u64)| {
            let (sender, receiver) = oneshot::channel();
            readback.raw().map_async(wgpu::MapMode::Read, ..padded(len), move |outcome| _ = sender.send(outcome));
            (readback.clone(), len, receiver)
        };
        let reads = recording.reads.iter().map(|&(_, readback, len)| (readback, len));
        let mapped = reads.chain(recording.timer.map(|readback| (readback, 16))).map(map).collect();
        Ok(Awaited { submission, mapped, reads: recording.reads.len() })
    }

    pub(crate) async fn finish(
        &self,
        Awaited { submission, mapped, reads }: Awaited,
        mut receive: impl FnMut(usize, &[u8]),
    ) -> Result<Option<Duration>> {
        if mapped.is_empty() {
            return self.hold_back(submission).map(|()| None);
        }
        self.drive(submission)?;
        let mut elapsed = None;
        for (index, (readback, len, arrival)) in mapped.into_iter().enumerate() {
            let failed = |reason: String| self.failure("reading a result", reason);
            self.awaiting(arrival)
                .await
                .map_err(|error| failed(error.to_string()))?
                .map_err(|error| failed(error.to_string()))?;
            {
                let bytes =
                    readback.raw().get_mapped_range(..padded(len)).map_err(|error| failed(error.to_string()))?;
                if index < reads {
                    receive(index, &bytes[..len as usize]);
                } else {
                    let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(&bytes);
                    let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.0.queue.get_timestamp_period());
                    elapsed = Some(Duration::from_nanos(nanoseconds as u64));
                }
            }
            readback.raw().unmap();
        }
        Ok(elapsed)
    }

    /// Hands `receive` the first `len` bytes of a buffer.
    pub(crate) async fn read(&self, buffer: &Buffer, len: u64, mut receive: impl FnMut(&[u8])) -> Result<()> {
        let readback = self.allocate(padded(len), Purpose::Readback).await?;
        let recording = Recording { reads: vec![(buffer, &readback, len)], ..Recording::default() };
        self.submit(recording, |_, bytes| receive(bytes)).await.map(drop)
    }

    /// Copies ranges of bytes between buffers, each to an offset, after all that has been submitted.
    pub(crate) async fn copy_bytes(&self, copies: &[Stretch<'_>]) -> Result<()> {
        let submit = || {
            let mut encoder = self.0.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            for (from, bytes, to, offset) in copies {
                let len = padded(bytes.end - bytes.start);
                encoder.copy_buffer_to_buffer(
                    from.raw(),
                    from.offset() + bytes.start,
                    to.raw(),
                    to.offset() + offset,
                    len,
                );
            }
            self.0.queue.submit([encoder.finish()]);
        };
        self.scoped(|| "copying a tensor".into(), submit).await
    }

    /// Waits until all that has been submitted is done.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait(&self) -> Result<()> {
        crate::block_on(self.wait_async())
    }

    /// The async form of [`wait`](Self::wait).
    pub async fn wait_async(&self) -> Result<()> {
        let gpu = self.clone();
        unblock(async move || {
            let (sender, done) = oneshot::channel();
            gpu.0.queue.on_submitted_work_done(move || _ = sender.send(()));
            gpu.drive(None)?;
            gpu.awaiting(done).await.map_err(|error| gpu.failure("waiting for a run", error))
        })
        .await
    }

    fn hold_back(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let mut in_flight = lock(&self.0.in_flight);
        in_flight.extend(submission);
        let oldest = if in_flight.len() > MOST_IN_FLIGHT { in_flight.pop_front() } else { None };
        drop(in_flight);
        oldest.map_or(Ok(()), |oldest| self.drive(Some(oldest)))
    }

    /// Submits in pieces, so that the device starts while the rest is encoded, other work gets in between, and the
    /// watchdog stays quiet.
    fn encode(&self, recording: &mut Recording<'_>) -> Result<Option<wgpu::SubmissionIndex>> {
        let (device, _guard) = (&self.0.device, recording.mutex.map(lock));
        let pace = recording.pace.filter(|_| !recording.commands.is_empty());
        pace.map_or(Ok(()), |_| ensure_wanted())?;
        // A browser cannot block, and the gaps between pieces would count in a timing.
        let pace = pace.filter(|_| cfg!(not(target_family = "wasm")) && recording.timer.is_none());
        recording.writes.iter().for_each(|(buffer, offset, bytes)| self.write(buffer.raw(), *offset, bytes));
        let timestamps = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let timestamps = recording.timer.map(|_| device.create_query_set(&timestamps));

        let (order, commands) = (in_order(&recording.commands), &mut recording.commands);
        let (mut rest, mut first) = (&order[..], true);
        // A caller who does not wait gains nothing by an early start.
        let mut piece = if recording.reads.is_empty() || timestamps.is_some() { usize::MAX } else { FIRST_COMMANDS };
        #[cfg(not(target_family = "wasm"))]
        recording.late.iter().for_each(|_| piece = usize::MAX);
        loop {
            let works = rest.iter().take(piece).map(|&index| commands[index].work);
            let (now, after) = rest.split_at(fitting(works, pace.map_or(MOST_WORK, Pace::slice)));
            piece = piece.saturating_mul(GROWTH);
            let timestamp_writes = timestamps.as_ref().filter(|_| first || after.is_empty()).map(|query_set| {
                wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: first.then_some(0),
                    end_of_pass_write_index: after.is_empty().then_some(1),
                }
            });
            let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            self.launch(&mut encoder, commands, now, timestamp_writes);
            if after.is_empty() {
                self.copy_back(&mut encoder, &recording.reads, timestamps.as_ref().zip(recording.timer));
            }
            let encoded = encoder.finish();
            #[cfg(not(target_family = "wasm"))]
            for (buffer, bytes) in recording.late.take().map_or(Ok(Vec::new()), |wait| wait())? {
                self.write(buffer.raw(), 0, &bytes);
            }
            pace.map_or(Ok(()), |pace| pace.make_room(self))?;
            let submission = self.0.queue.submit([encoded]);
            pace.inspect(|pace| pace.note(submission.clone(), now.iter().map(|&index| commands[index].work).sum()));
            if after.is_empty() {
                return Ok(submission);
            }
            // A state must not be left half written.
            pace.filter(|_| recording.mutex.is_none()).map_or(Ok(()), |_| ensure_wanted())?;
            (rest, first) = (after, false);
        }
    }

    fn copy_back(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        reads: &[(&Buffer, &Buffer, u64)],
        timer: Option<(&wgpu::QuerySet, &Buffer)>,
    ) {
        for &(buffer, readback, len) in reads {
            encoder.copy_buffer_to_buffer(buffer.raw(), buffer.offset(), readback.raw(), 0, padded(len));
        }
        if let Some((timestamps, readback)) = timer {
            let resolved = self.create_buffer(16, Purpose::Timestamps);
            encoder.resolve_query_set(timestamps, 0..2, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, readback.raw(), 0, 16);
        }
    }

    /// The commands with the numbers of `order`, in one pass.
    pub(super) fn launch(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        commands: &mut [Command<'_>],
        order: &[usize],
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) {
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        let mut wave = None;
        for (at, &index) in order.iter().enumerate() {
            if wave.replace(commands[index].turn.wave) != wave && cfg!(not(target_family = "wasm")) {
                let members = order[at..].iter().map(|&index| &commands[index]);
                ready(&mut pass, members.take_while(|own| Some(own.turn.wave) == wave));
            }
            let command = &mut commands[index];
            if at == 0 || order[at - 1] != index {
                pass.set_pipeline(&command.pipeline.raw);
                pass.set_bind_group(0, command.bind(self), &[]);
            }
            pass.dispatch_workgroups(command.grid[0], command.grid[1], command.grid[2]);
        }
    }
}

/// Has one barrier wait for all that a wave reads, where wgpu would put one before each of its commands.
fn ready<'a>(pass: &mut wgpu::ComputePass<'_>, wave: impl Iterator<Item = &'a Command<'a>>) {
    let transition = |buffer| wgpu::BufferTransition { buffer, state: wgpu::BufferUses::STORAGE_READ_ONLY };
    let mut awaited = wave.flat_map(|own| own.awaited.iter().map(|&place| own.buffers[place].raw())).peekable();
    if awaited.peek().is_some() {
        pass.transition_resources(awaited.map(transition), std::iter::empty());
    }
}

/// The number of each command in its turn, as often as it runs.
pub(super) fn in_order(commands: &[Command<'_>]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..commands.len());
    if cfg!(not(target_family = "wasm")) {
        order.sort_by_key(|&index| commands[index].turn);
    }
    order.into_iter().flat_map(|index| std::iter::repeat_n(index, commands[index].repeats)).collect()
}

/// How many of the first pieces of work fit in `most`: at least one, if there is any.
pub(super) fn fitting(works: impl Iterator<Item = u64>, most: u64) -> usize {
    let mut total = 0;
    let fits = |&(index, work): &(usize, u64)| {
        total += work;
        index == 0 || total <= most
    };
    works.enumerate().take_while(fits).count()
}

/// Copies and maps take whole words, and at least one.
pub(super) fn padded(len: u64) -> u64 {
    len.max(1).next_multiple_of(4)
}
