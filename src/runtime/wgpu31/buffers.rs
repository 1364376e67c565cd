//! An app's buffers as tensors, and tensors as buffers.

use crate::compile::Transfer;
use crate::error::{Error, Result};
use crate::ir::Port;
use crate::kernels::{Feature, Form};
use crate::runtime::gpu::{Buffer, Gpu};
use crate::runtime::session::DeviceTensor;
use crate::tensor::DType;

/// A tensor whose elements are in the app's buffer, in row-major order, with no copy. A run sees what the buffer
/// holds when the device gets to it.
///
/// The buffer must be of this device and have `STORAGE` usage, and `COPY_SRC` for the host to read it. The dtype is
/// f32, i32, u32 or i64, or f16 if that is among the [features](crate::AdapterInfo::features) in use.
pub fn tensor(
    gpu: &Gpu,
    slice: wgpu::BufferSlice<'_>,
    dtype: DType,
    shape: impl AsRef<[usize]>,
) -> Result<DeviceTensor> {
    let transfer = Transfer::unnamed(dtype, shape.as_ref(), gpu.capabilities())?;
    let buffers = vec![adopt(gpu, slice, &transfer).map_err(|reason| Error::Tensor { reason })?];
    Ok(DeviceTensor { gpu: gpu.clone(), transfer, buffers })
}

/// Where a tensor's elements lie, in row-major order, for the app's own shaders and copies. They are there for as long
/// as the tensor lives, so keep it until that work is submitted.
///
/// A dtype that WGSL lacks takes 32 bits an element: bf16, and f16 without `SHADER_F16`, as f32, and the others as
/// integers. A tensor that is larger than one binding is an error, and so is one of f16 once that is
/// [turned off](crate::AdapterInfo::turned_off).
pub fn buffer(tensor: &DeviceTensor) -> Result<wgpu::BufferSlice<'_>> {
    let lost = tensor.gpu.adapter().turned_off.iter().find(|(feature, _)| *feature == Feature::F16.name());
    if let Some((_, why)) = lost.filter(|_| tensor.dtype() == DType::F16 && tensor.transfer.storage.form == Form::Wide)
    {
        return Err(Error::Tensor { reason: format!("f16 is turned off, as {why}: cast it to f32 in the graph") });
    }
    let bytes = whole_bytes(&tensor.gpu, &tensor.transfer).map_err(|reason| Error::Tensor { reason })?;
    let buffer = &tensor.buffers[0];
    Ok(buffer.raw().slice(buffer.offset()..buffer.offset() + bytes))
}

/// In whole words, and for no elements as many as any shader may bind.
fn whole_bytes(gpu: &Gpu, transfer: &Transfer) -> Result<u64, String> {
    let Port { dtype, shape, .. } = &transfer.port;
    match transfer.data_bytes().collect::<Vec<_>>()[..] {
        [0] => Ok(16),
        [bytes] => Ok(bytes.next_multiple_of(4)),
        _ => Err(format!("{dtype} {shape:?} is past the {} bytes of one binding", gpu.capabilities().binding_bytes)),
    }
}

/// The slice as a buffer for `transfer`, or why it cannot be one.
pub(super) fn adopt(gpu: &Gpu, slice: wgpu::BufferSlice<'_>, transfer: &Transfer) -> Result<Buffer, String> {
    let (Port { dtype, shape, .. }, needed) = (&transfer.port, whole_bytes(gpu, transfer)?);
    let (usage, alignment) = (slice.buffer().usage(), gpu.raw().0.limits().min_storage_buffer_offset_alignment);
    if transfer.storage.form != Form::Native {
        Err(format!("this device's shaders cannot keep {dtype} in a buffer: cast it in the graph"))
    } else if !usage.contains(wgpu::BufferUsages::STORAGE) {
        Err("the buffer needs STORAGE usage".into())
    } else if slice.size() < needed {
        Err(format!("{dtype} {shape:?} needs {needed} bytes, but the buffer has {}", slice.size()))
    } else if !slice.offset().is_multiple_of(alignment.into()) {
        Err(format!("the slice starts at byte {}, which is not a multiple of {alignment}", slice.offset()))
    } else {
        Ok(Buffer::adopt(slice.buffer(), slice.offset()..slice.offset() + needed))
    }
}
