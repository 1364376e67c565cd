//! Runs and conversions, inside an app's command encoder.

use std::fmt;
use std::time::Duration;

use wgpu::{BufferSlice, CommandEncoder, Texture, TextureUsages};

use super::pending::{Awaited, Pending};
use super::{buffers, textures};
use crate::compile::{Place, Plan, Transfer};
use crate::error::{Error, Result};
use crate::runtime::gpu::{Buffer, Conversion, Fence, Gpu};
use crate::runtime::image::ImageOptions;
use crate::runtime::session::{
    Buffers, Delivery, DeviceTensor, Executor, Input, Outputs, Run, Runner, Session, Submit, readable,
};
use crate::tensor::DType;

/// Adds work to the app's command encoder, and submits and waits for nothing.
///
/// Each call sees the results of those before it, and of the app's own passes. A call that fails leaves the encoder
/// fit to submit. The tensors that it gives hold their values once the encoder is submitted.
///
/// A session's first run with new shapes compiles and uploads, which takes longer than a frame:
/// [warm it up](Session::warm_up) on another thread. A recorded run is not cut into several submissions, so keep
/// it well under the two seconds after which Windows resets a GPU.
pub struct Recorder<'a> {
    gpu: Gpu,
    encoder: &'a mut CommandEncoder,
    pending: Pending,
    /// Every buffer that the work so far uses.
    held: Vec<Buffer>,
    /// Made by the first call, since dropping can neither wait nor fail.
    fence: Option<Fence>,
}

/// The blocking calls. They wait only while a session prepares for new shapes.
#[cfg(not(target_family = "wasm"))]
impl Recorder<'_> {
    /// Records a run, and gives all of its outputs. Those that `into` names are written straight to the app's
    /// buffers, which must be as [`tensor`](super::tensor) takes them, and not hold an input or another output.
    ///
    /// A model whose shapes depend on data has to wait for the device, so it cannot be recorded.
    pub fn run(
        &mut self,
        session: &mut Session,
        inputs: &[(&str, &dyn Input)],
        into: &[(&str, BufferSlice<'_>)],
    ) -> Result<Outputs<DeviceTensor>> {
        crate::block_on(self.run_async(session, inputs, into))
    }

    /// Makes a tensor of a texture's first layer and mip level. It needs `TEXTURE_BINDING` usage, and one with a
    /// single channel is taken as gray.
    pub fn read_texture(&mut self, texture: &Texture, options: &ImageOptions) -> Result<DeviceTensor> {
        crate::block_on(self.read_texture_async(texture, options))
    }

    /// Draws an f32 tensor over all of a texture's first layer and mip level, which may be a window's. It needs
    /// `RENDER_ATTACHMENT` usage. The options say what the tensor holds, so this undoes their normalising.
    pub fn write_texture(&mut self, tensor: &DeviceTensor, texture: &Texture, options: &ImageOptions) -> Result<()> {
        crate::block_on(self.write_texture_async(tensor, texture, options))
    }

    /// Copies a tensor to the host, where [`Pending::poll`] gives it under `name`.
    pub fn read(&mut self, name: &str, tensor: &DeviceTensor) -> Result<()> {
        crate::block_on(self.read_async(name, tensor))
    }
}

impl<'a> Recorder<'a> {
    /// `encoder` must be of the `Gpu`'s device, with no pass open.
    pub fn new(gpu: &Gpu, encoder: &'a mut CommandEncoder) -> Self {
        Self { gpu: gpu.clone(), encoder, pending: Pending::new(gpu), held: Vec::new(), fence: None }
    }

    /// Gives the encoder back. Dropping the recorder does too, but then a bad index in a run goes unreported.
    pub fn finish(mut self) -> Pending {
        self.close();
        std::mem::replace(&mut self.pending, Pending::new(&self.gpu))
    }

    /// The async form of [`run`](Self::run).
    pub async fn run_async(
        &mut self,
        session: &mut Session,
        inputs: &[(&str, &dyn Input)],
        into: &[(&str, BufferSlice<'_>)],
    ) -> Result<Outputs<DeviceTensor>> {
        self.begin("session", session.gpu()).await?;
        let call = session.call(inputs)?;
        // The encoder cannot leave this thread, so all that may take long is done before.
        let prepare = async |executor: &mut Executor| {
            call.state.settle(true).await?;
            executor.resolve(call, None::<&mut Submit>).await
        };
        let (resolved, mut recorded) = (session.executor.lend(prepare).await?, Recorded { recorder: self, into });
        Ok(session.executor.get().await.finish(resolved, Delivery::Device, &mut recorded).await?.device)
    }

    /// The async form of [`read_texture`](Self::read_texture).
    pub async fn read_texture_async(&mut self, texture: &Texture, options: &ImageOptions) -> Result<DeviceTensor> {
        let picture = textures::picture(texture, TextureUsages::TEXTURE_BINDING, options)?;
        let (size, longest) = (options.size_for(picture), self.gpu.raw().0.limits().max_texture_dimension_2d as usize);
        if size.iter().any(|side| !(1..=longest).contains(side)) {
            return Err(textures::unfit(format!("it cannot be resized to {size:?}: a side is from 1 to {longest}")));
        }
        let tensor = self.gpu.zeros_async(DType::F32, options.shape(size)).await?;
        self.begin("tensor", &tensor.gpu).await?;
        super::buffer(&tensor)?;
        let conversion = Conversion { texture, buffer: &tensor.buffers[0], uniform: &options.reading(picture) };
        self.gpu.read_texture(self.encoder, conversion, size.map(|side| side as u32)).await?;
        self.held.extend_from_slice(&tensor.buffers);
        Ok(tensor)
    }

    /// The async form of [`write_texture`](Self::write_texture).
    pub async fn write_texture_async(
        &mut self,
        tensor: &DeviceTensor,
        texture: &Texture,
        options: &ImageOptions,
    ) -> Result<()> {
        self.begin("tensor", &tensor.gpu).await?;
        let picture = textures::picture(texture, TextureUsages::RENDER_ATTACHMENT, options)?;
        let size = options.size_of(tensor.shape()).map_err(|reason| Error::input("tensor", reason))?;
        if tensor.dtype() != DType::F32 {
            return Err(Error::input("tensor", format!("it must be f32, not {}", tensor.dtype())));
        }
        super::buffer(tensor)?;
        let conversion = Conversion { texture, buffer: &tensor.buffers[0], uniform: &options.writing(size, picture) };
        self.gpu.write_texture(self.encoder, conversion).await?;
        self.held.extend_from_slice(&tensor.buffers);
        Ok(())
    }

    /// The async form of [`read`](Self::read).
    pub async fn read_async(&mut self, name: &str, tensor: &DeviceTensor) -> Result<()> {
        self.begin(name, &tensor.gpu).await?;
        readable(tensor)?;
        self.held.extend_from_slice(&tensor.buffers);
        let mut pieces = Vec::new();
        for (buffer, len) in tensor.buffers.iter().zip(tensor.transfer.data_bytes()) {
            let arrival = self.gpu.record_read(self.encoder, buffer, len).await?;
            self.held.push(arrival.readback.clone());
            pieces.push((Awaited::Piece(None), arrival));
        }
        let mut transfer = tensor.transfer.clone();
        name.clone_into(&mut transfer.port.name);
        pieces.last_mut().expect("a tensor has a buffer").0 = Awaited::Piece(Some(transfer));
        self.pending.awaited.extend(pieces);
        Ok(())
    }

    /// Before work on something that lies on `gpu`.
    async fn begin(&mut self, what: &str, gpu: &Gpu) -> Result<()> {
        if self.gpu != *gpu {
            return Err(Error::input(what, "it lies on another `Gpu`"));
        }
        if self.fence.is_none() {
            self.fence = Some(gpu.fence().await?);
        }
        Ok(())
    }

    fn close(&mut self) {
        if let Some(fence) = self.fence.take() {
            let end = fence.hold(self.encoder, std::mem::take(&mut self.held));
            self.pending.awaited.push_back((Awaited::End, end));
        }
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Recorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("gpu", &self.gpu).finish_non_exhaustive()
    }
}

/// One run of a session, into the encoder.
struct Recorded<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    into: &'r [(&'r str, BufferSlice<'r>)],
}

fn unfit_output(name: &str, reason: impl fmt::Display) -> Error {
    Error::Tensor { reason: format!("the buffer for the output {name:?}: {reason}") }
}

impl Runner for Recorded<'_, '_> {
    fn buffer_for(&self, output: &Transfer) -> Result<Option<Buffer>> {
        let given = self.into.iter().find(|(name, _)| *name == output.port.name);
        let adopt =
            |&(name, slice)| buffers::adopt(&self.recorder.gpu, slice, output).map_err(|why| unfit_output(name, why));
        given.map(adopt).transpose()
    }

    fn check(&self, plan: &Plan, buffers: Buffers<'_>) -> Result<()> {
        let inputs = (0..plan.inputs.len()).map(|index| buffers.get(Place::Input { index, piece: 0 }).raw());
        let mut taken: Vec<&wgpu::Buffer> = inputs.collect();
        for (name, slice) in self.into {
            if plan.outputs.iter().all(|output| output.port.name != *name) {
                let known: Vec<&String> = plan.outputs.iter().map(|output| &output.port.name).collect();
                return Err(unfit_output(name, format!("the model's outputs are {known:?}")));
            }
            if taken.contains(&slice.buffer()) {
                return Err(unfit_output(name, "it also holds an input or another output, which WebGPU forbids"));
            }
            taken.push(slice.buffer());
        }
        Ok(())
    }

    async fn run(&mut self, mut run: Run<'_>, _: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let Recorder { gpu, encoder, pending, held, .. } = &mut *self.recorder;
        gpu.record(encoder, &mut run.recording).await?;
        held.extend(run.recording.buffers().cloned());
        for &(status, ..) in &run.recording.reads {
            let arrival = gpu.record_read(encoder, status, 4).await;
            // The next run must find it zero, and is recorded before anyone has seen it.
            encoder.clear_buffer(status.raw(), 0, None);
            let arrival = arrival?;
            held.push(arrival.readback.clone());
            pending.awaited.push_back((Awaited::Status(run.plan.errors.clone(), run.state_fault.clone()), arrival));
        }
        Ok(None)
    }
}
