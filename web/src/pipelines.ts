// Has the browser compile shaders side by side.
//
// wgpu knows only `createComputePipeline`, which compiles one at a time and holds up the GPU's process. So that call
// starts the async form, and gives wgpu a token. The error scope around it then ends when the pipeline is ready.

import { reasonOf } from "./errors.js";

interface Token {
  ready: GPUComputePipeline | undefined;
}

/** The pipeline of the scope that is about to be popped, as the error that it ends with. */
let compiling: Promise<GPUError | null> | undefined;

async function compile(
  device: GPUDevice,
  descriptor: GPUComputePipelineDescriptor,
  token: Token,
): Promise<GPUError | null> {
  try {
    token.ready = await device.createComputePipelineAsync(descriptor);
    return null;
  } catch (cause) {
    return new GPUValidationError(reasonOf(cause));
  }
}

const STAND_INS = {
  createComputePipeline(device: GPUDevice, descriptor: GPUComputePipelineDescriptor): GPUComputePipeline | Token {
    // Such a one will be asked for its layout.
    if (descriptor.layout === "auto") return device.createComputePipeline(descriptor);
    const token = { ready: undefined };
    compiling = compile(device, descriptor, token);
    return token;
  },

  popErrorScope(device: GPUDevice): Promise<GPUError | null> {
    const [own, pipeline] = [device.popErrorScope(), compiling];
    compiling = undefined;
    return pipeline ? Promise.all([own, pipeline]).then(([first, second]) => first ?? second) : own;
  },

  setPipeline(pass: GPUComputePassEncoder, given: GPUComputePipeline | Token): void {
    pass.setPipeline("ready" in given ? (given.ready as GPUComputePipeline) : given);
  },
};

/** What takes the place of a wasm module's import, if anything. */
export function pipelineStandIn(name: string): unknown {
  return Object.entries(STAND_INS).find(([own]) => name.startsWith(`__wbg_${own}_`))?.[1];
}
