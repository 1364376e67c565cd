//! For an app that already uses wgpu 31: its device, buffers, textures and command encoders.
//!
//! wgpu's types appear only here, and the app must use the same major version, which is re-exported. A later wgpu
//! will get a module beside this one.
//!
//! ```
//! use tilewright::wgpu31::{self, Recorder, wgpu};
//! use tilewright::{DType, Graph, Tensor};
//!
//! let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
//! let (device, queue) = pollster::block_on(adapter.request_device(&wgpu31::device_descriptor(&adapter, &Default::default())))?;
//! let gpu = wgpu31::wrap(&adapter, &device, &queue, &Default::default())?;
//!
//! let g = Graph::new();
//! g.output("y", g.input("x", DType::F32, [2]) * 2.0);
//! let mut session = gpu.compile(g)?;
//!
//! let mut encoder = device.create_command_encoder(&Default::default());
//! let mut recorder = Recorder::new(&gpu, &mut encoder);
//! let outputs = recorder.run(&mut session, &[("x", &Tensor::new([2], [1.0_f32, 2.0])?)], &[])?;
//! recorder.read("y", &outputs["y"])?;
//! let mut pending = recorder.finish();
//! queue.submit([encoder.finish()]);
//!
//! # gpu.wait()?;
//! // In this frame or a later one:
//! if let Some(outputs) = pending.poll()? {
//!     assert_eq!(outputs["y"].as_slice::<f32>()?, [2.0, 4.0]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffers;
mod pending;
mod recorder;
mod textures;

pub use buffers::{buffer, tensor};
pub use pending::Pending;
pub use recorder::Recorder;
pub use wgpu;

use crate::error::Result;
use crate::runtime::gpu::{self, Gpu, GpuOptions};

/// What to ask an adapter for, to run at full speed: its own limits, and those it has of f16, subgroups,
/// timestamps and cooperative matrices. Add the app's own features to it. Of `options`, only `portable` counts.
///
/// Cooperative matrices are experimental in wgpu, so where they are asked for, this allows experimental features.
pub fn device_descriptor(adapter: &wgpu::Adapter, options: &GpuOptions) -> wgpu::DeviceDescriptor<'static> {
    gpu::descriptor(adapter, options)
}

/// Runs on the app's device, with only the features and limits that it was opened with. It needs WebGPU's default
/// limits for compute shaders. All of `options` apply, but for the choice of an adapter.
///
/// The device's error handler and its callback for being lost are left alone, and tilewright's own errors reach neither.
pub fn wrap(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue, options: &GpuOptions) -> Result<Gpu> {
    gpu::wrap(adapter, device, queue, options)
}

/// The device that a [`Gpu`] runs on, and its queue.
pub fn device(gpu: &Gpu) -> (&wgpu::Device, &wgpu::Queue) {
    gpu.raw()
}
