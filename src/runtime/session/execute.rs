//! One run of a prepared plan.

use std::time::Duration;

use super::device_tensor::sealed::Given;
use super::device_tensor::{Arriving, DeviceTensor, departing};
use super::pool::Pool;
use super::prepare::{Prepared, Resources};
use super::runner::{Run, Runner};
use super::{Call, Outputs};
use crate::compile::{Dispatch, Place, Plan};
use crate::error::{Error, Result};
use crate::runtime::gpu::{Buffer, Command, Purpose, Recording};

/// What the caller wants of a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    Host,
    Device,
    Time,
    /// On the device, and on the host once the caller waits.
    Later,
    /// The first output on the host, and the rest on the device.
    Answer,
}

impl Delivery {
    /// How many of the outputs, from the first on, go to the host.
    fn read(self, plan: &Plan) -> usize {
        match self {
            Self::Host => plan.outputs.len(),
            Self::Answer => 1,
            Self::Device | Self::Time | Self::Later => 0,
        }
    }
}

/// Only what was asked for is filled.
pub(crate) struct Finished {
    pub host: Outputs,
    pub device: Outputs<DeviceTensor>,
    pub elapsed: Option<Duration>,
}

/// The buffers of one run that are not the pool's own.
#[derive(Default)]
struct Bound<'a> {
    /// In the plan's order.
    inputs: Vec<&'a Given>,
    /// How many outputs go to the host.
    read: usize,
    /// The rest, which are left on the device.
    outputs: Vec<DeviceTensor>,
    states: Vec<Vec<Buffer>>,
    /// What the host reads: a place, the buffer that it passes through, and its bytes.
    reads: Vec<(Place, Buffer, u64)>,
    /// A queued run has a status word of its own, since the next starts before anyone has seen it.
    status: Option<Buffer>,
    timer: Option<Buffer>,
}

/// The buffer for each of a plan's places, in one run.
#[derive(Clone, Copy)]
pub(crate) struct Buffers<'a> {
    bound: &'a Bound<'a>,
    weights: &'a [Buffer],
    pool: &'a Pool,
}

impl<'a> Buffers<'a> {
    pub fn reads(self) -> &'a [(Place, Buffer, u64)] {
        &self.bound.reads
    }

    /// One that stays on the device.
    #[cfg(not(target_family = "wasm"))]
    pub fn output(self, index: usize) -> &'a DeviceTensor {
        &self.bound.outputs[index - self.bound.read]
    }

    pub fn get(self, place: Place) -> &'a Buffer {
        let Bound { inputs, read, outputs, states, status, .. } = self.bound;
        match place {
            Place::Input { index, piece } if let Given::Device(tensor) = inputs[index] => &tensor.buffers[piece],
            Place::Output { index, piece } if index >= *read => &outputs[index - read].buffers[piece],
            Place::State { index, piece } => &states[index][piece],
            Place::Status if let Some(own) = status => own,
            Place::Weight(index) => &self.weights[index],
            _ => &self.pool.tensors[&place],
        }
    }
}

/// `call` must hold each of the plan's inputs, with its dtype and shape.
pub(super) async fn run(
    prepared: &mut Prepared,
    pool: &mut Pool,
    call: &Call,
    delivery: Delivery,
    runner: &mut impl Runner,
) -> Result<Finished> {
    let Prepared { plan, resources, uniforms, weights, .. } = prepared;
    call.state.settle(delivery != Delivery::Later).await?;
    let mut is_released = false;
    let bound = loop {
        match bind(plan, pool, call, delivery, runner).await {
            // Other plans may have left the pool larger than this one needs.
            Err(error) if error.is_of_memory() => {
                pool.release();
                if std::mem::replace(&mut is_released, true) {
                    return Err(error);
                }
            }
            outcome => break outcome?,
        }
    };
    let (read, buffers) = (bound.read, Buffers { bound: &bound, weights, pool });
    let buffer = |place| buffers.get(place);

    let mutex = (!plan.states.is_empty()).then(|| call.state.submitting());
    let mut recording =
        Recording { timer: bound.timer.as_ref(), mutex, pace: Some(&pool.pace), ..Recording::default() };
    for (index, (transfer, given)) in plan.inputs.iter().zip(&bound.inputs).enumerate() {
        if let Given::Host(tensor) = given {
            let pieces = departing(transfer, tensor).enumerate();
            recording.writes.extend(pieces.map(|(piece, bytes)| (buffer(Place::Input { index, piece }), 0, bytes)));
        }
    }
    for (
        Dispatch { places, bound_bytes, grid, repeats, work, turn, awaited, .. },
        Resources { pipeline, uniforms: range, bind_group },
    ) in plan.dispatches.iter().zip(resources)
    {
        recording.commands.push(Command {
            pipeline,
            bind_group,
            uniforms: (uniforms, range.clone()),
            buffers: places.iter().copied().map(buffer).collect(),
            bound_bytes,
            grid: *grid,
            repeats: *repeats,
            work: *work,
            turn: *turn,
            awaited,
        });
    }
    recording.reads.extend(bound.reads.iter().map(|(place, readback, len)| (buffer(*place), readback, *len)));

    runner.check(plan, buffers)?;

    let mut arriving: Vec<Arriving> = plan.outputs.iter().take(read).map(Arriving::new).collect();
    let mut status = Ok(());
    let receive = |read: usize, bytes: &[u8]| match bound.reads[read].0 {
        Place::Output { index, .. } => arriving[index].receive(bytes),
        _ => status = reported(bytes, &plan.errors),
    };
    let state_fault = plan.schedule.assigns_users_state().then(|| call.state.fault());
    let run = Run { gpu: &pool.gpu, plan, recording, buffers, state_fault: state_fault.clone(), delivery };
    let outcome = runner.run(run, receive).await;
    if outcome.is_ok() && delivery != Delivery::Later {
        pool.readbacks.extend(bound.reads.into_iter().map(|(place, readback, _)| (place, readback)));
        pool.timer = bound.timer.or(pool.timer.take());
    }
    let elapsed = outcome.and_then(|elapsed| status.map(|()| elapsed)).inspect_err(|error| {
        // The next run gets a new status word, which is zero.
        pool.tensors.remove(&Place::Status);
        state_fault.iter().for_each(|fault| fault.record(error));
    })?;

    let names = || plan.outputs.iter().map(|output| output.port.name.clone());
    let host = names().zip(arriving).map(|(name, arriving)| Ok((name, arriving.finish()?))).collect::<Result<_>>()?;
    Ok(Finished { host: Outputs(host), device: Outputs(names().skip(read).zip(bound.outputs).collect()), elapsed })
}

/// What a run's status word says. `errors` are its plan's.
pub(crate) fn reported(word: &[u8], errors: &[Error]) -> Result<()> {
    let code: u32 = bytemuck::pod_read_unaligned(word);
    code.checked_sub(1).map_or(Ok(()), |index| Err(errors[index as usize].clone()))
}

/// Finds a buffer for each of the plan's places. On a warm run all of them are there.
async fn bind<'a>(
    plan: &Plan,
    pool: &mut Pool,
    Call { inputs, state }: &'a Call,
    delivery: Delivery,
    runner: &mut impl Runner,
) -> Result<Bound<'a>> {
    let mut bound = Bound { read: delivery.read(plan), ..Bound::default() };
    for (slot, &bytes) in plan.scratch.iter().enumerate() {
        pool.reserve(Place::Scratch(slot), bytes).await?;
    }
    for (index, transfer) in plan.inputs.iter().enumerate() {
        let (_, given) =
            inputs.iter().find(|(name, _)| *name == transfer.port.name).expect("the plan is for these inputs");
        bound.inputs.push(given);
        if let Given::Host(_) = given {
            for (piece, bytes) in transfer.buffer_bytes().enumerate() {
                pool.reserve(Place::Input { index, piece }, bytes).await?;
            }
        }
    }
    for transfer in &plan.states {
        bound.states.push(state.buffers(transfer).await?);
    }
    for (index, transfer) in plan.outputs.iter().enumerate() {
        let mut buffers = Vec::new();
        for (piece, (bytes, len)) in transfer.buffer_bytes().zip(transfer.data_bytes()).enumerate() {
            let place = Place::Output { index, piece };
            if index < bound.read {
                pool.reserve(place, bytes).await?;
                bound.reads.push((place, pool.take_readback(place, bytes).await?, len));
            } else if let Some(buffer) = runner.buffer_for(transfer)? {
                buffers.push(buffer);
            } else {
                buffers.push(pool.lend(bytes).await?);
            }
            if delivery == Delivery::Later {
                bound.reads.push((place, pool.spares.take(&pool.gpu, len, Purpose::Readback).await?, len));
            }
        }
        if index >= bound.read {
            bound.outputs.push(DeviceTensor { gpu: pool.gpu.clone(), transfer: transfer.clone(), buffers });
        }
    }
    // A queued run must read something, to be waited for.
    if delivery == Delivery::Later && (plan.has_status || bound.reads.is_empty()) {
        bound.reads.push((Place::Status, pool.spares.take(&pool.gpu, 4, Purpose::Readback).await?, 4));
        bound.status = Some(pool.spares.take(&pool.gpu, 4, Purpose::Tensor).await?);
    } else if plan.has_status {
        pool.reserve(Place::Status, 4).await?;
        bound.reads.push((Place::Status, pool.take_readback(Place::Status, 4).await?, 4));
    }
    if delivery == Delivery::Time {
        bound.timer = Some(match pool.timer.take() {
            Some(kept) => kept,
            None => pool.gpu.allocate(16, Purpose::Readback).await?,
        });
    }
    Ok(bound)
}
