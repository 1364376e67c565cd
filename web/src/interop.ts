// From what a page has on its GPU, or can decode there, to tensors.

import { type Device, Resident } from "#core";
import { core } from "./core.js";
import { DeviceTensor } from "./device-tensor.js";
import { reasonOf, refuseUnknown, TilewrightError } from "./errors.js";
import { type DType, elementsOf } from "./tensor.js";

/** An image or a frame. A blob is an image's file. */
export type ImageSource =
  | Blob
  | ImageBitmap
  | ImageData
  | HTMLImageElement
  | HTMLVideoElement
  | VideoFrame
  | HTMLCanvasElement
  | OffscreenCanvas;

/** By default the tensor is f32 `[1, 3, height, width]`, with red, green and blue from 0 to 1. */
export interface ImageOptions {
  /** Resizes it bilinearly, and smooths it as it shrinks. A side that is left out keeps the image's own. */
  width?: number;
  height?: number;
  channels?: "rgb" | "bgr" | "rgba" | "gray";
  /** Makes it `[1, height, width, channels]`. */
  channelsLast?: boolean;
  /** Makes it `(colour - mean) / deviation`, by one number or one for each colour. */
  mean?: number | readonly number[];
  deviation?: number | readonly number[];
  /** "linear" decodes sRGB to linear light. */
  gamma?: "stored" | "linear";
}

/** The tensor that a buffer holds, in row-major order. */
export interface BufferInfo {
  shape: readonly number[];
  /** By default, f32. f16 needs a GPU that has it. */
  dtype?: "f32" | "f16" | "i32" | "u32" | "i64";
  /** In bytes, and a multiple of 4. */
  offset?: number;
}

const BYTES: Partial<Record<DType, number>> = { f32: 4, f16: 2, i32: 4, u32: 4, i64: 8 };

/** @internal The image is copied before this returns, so a frame can be closed at once. */
export async function fromImage(
  device: GPUDevice,
  native: () => Promise<Device>,
  source: ImageSource,
  options: ImageOptions,
): Promise<DeviceTensor> {
  refuseUnknown(options, "width height channels channelsLast mean deviation gamma");
  // Not every browser copies a video straight to a texture, and every one takes a bitmap.
  const bitmap = await createImageBitmap(source, { premultiplyAlpha: "none" }).catch((cause) => {
    throw new TilewrightError("Input", `the image: ${reasonOf(cause)}`, { cause });
  });
  const { width, height } = bitmap;
  const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
  let texture: GPUTexture | undefined;
  try {
    await scoped(device, "the image", () => {
      texture = device.createTexture({ size: [width, height], format: "rgba8unorm", usage });
      device.queue.copyExternalImageToTexture({ source: bitmap }, { texture }, [width, height]);
    });
    const own = await native();
    return new DeviceTensor(await core.call(() => Resident.image(own, texture, width, height, options)));
  } finally {
    bitmap.close();
    texture?.destroy();
  }
}

/** @internal */
export async function fromBuffer(
  device: GPUDevice,
  native: Device,
  buffer: GPUBuffer,
  info: BufferInfo,
): Promise<DeviceTensor> {
  refuseUnknown(info, "shape dtype offset");
  const { shape, dtype = "f32", offset = 0 } = info;
  const refuse = (reason: string): never => {
    throw new TilewrightError("Input", `the buffer: ${reason}`);
  };
  const isStored = dtype !== "f16" || device.features.has("shader-f16");
  const each =
    (isStored && BYTES[dtype]) ||
    refuse(`its dtype is f32, i32, u32 or i64, or f16 on a GPU that has it, and not ${dtype}`);
  const bytes = Math.ceil((elementsOf("the buffer", shape) * each) / 4) * 4;
  if (!(buffer?.usage & GPUBufferUsage.COPY_SRC)) refuse("it must be a GPUBuffer with COPY_SRC usage");
  if (buffer.size < offset + bytes)
    refuse(`${dtype} [${shape}] needs ${offset + bytes} bytes, but it has ${buffer.size}`);

  const tensor = new DeviceTensor(await core.call(() => Resident.zeros(native, dtype, Uint32Array.from(shape))));
  try {
    await scoped(device, "the buffer", () => {
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer, offset, tensor.buffer, 0, bytes);
      device.queue.submit([encoder.finish()]);
    });
    return tensor;
  } catch (error) {
    tensor.dispose();
    throw error;
  }
}

/** What the device finds wrong with `work` is thrown, and never reaches the page's own handler. */
async function scoped(device: GPUDevice, what: string, work: () => void): Promise<void> {
  let cause: unknown;
  device.pushErrorScope("validation");
  try {
    work();
  } catch (thrown) {
    cause = thrown;
  }
  const reported = await device.popErrorScope();
  if (cause || reported)
    throw new TilewrightError("Input", `${what}: ${reported?.message ?? reasonOf(cause)}`, { cause });
}
