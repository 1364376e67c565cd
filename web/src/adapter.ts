// Asks the browser for its GPU.

import { reasonOf, refuseUnknown, TilewrightError } from "./errors.js";
import { dawn, isNode } from "./node.js";

/** How to open the GPU. */
export interface GpuOptions {
  /** Which of two GPUs to take. By default, the fast one. */
  powerPreference?: "high-performance" | "low-power";
  /** Uses no optional feature and keeps to WebGPU's default limits, as the plainest device would. */
  portable?: boolean;
  /**
   * The most bytes of GPU memory that models and tensors may hold. A model that would pass it fails with
   * `"OverBudget"` before its weights are uploaded. Those of `tilewright/text` are counted apart, against the same number.
   */
  memoryBudget?: number;
}

/** What the browser says of the GPU. It may leave any text empty. */
export interface AdapterInfo {
  readonly vendor: string;
  readonly architecture: string;
  readonly description: string;
  /** Whether it is a program that runs on the CPU, and so is slow. */
  readonly software: boolean;
  /** Whether shaders store f16 directly. Without that, f16 models still run. */
  readonly f16: boolean;
  readonly subgroups: boolean;
}

const FEATURES: GPUFeatureName[] = ["shader-f16", "subgroups", "timestamp-query"];

/** Whether this browser has WebGPU and a GPU for it. This downloads nothing, and never throws. */
export async function isSupported(): Promise<boolean> {
  return requestAdapter({}).then(
    () => true,
    () => false,
  );
}

async function requestAdapter({ powerPreference = "high-performance" }: GpuOptions): Promise<[GPU, GPUAdapter]> {
  const gpu: GPU | undefined = globalThis.navigator?.gpu ?? (isNode ? dawn() : undefined);
  const adapter = await gpu?.requestAdapter({ powerPreference });
  if (gpu && adapter) return [gpu, adapter];
  let reason = "this browser has WebGPU, but no GPU that it will use";
  if (isNode) reason = "Dawn found no GPU that it will use";
  if (!gpu) reason = "this browser does not have WebGPU";
  if (!gpu && globalThis.isSecureContext === false) reason = "WebGPU needs a page from https or localhost";
  throw new TilewrightError("NoAdapter", `no GPU adapter: ${reason}`);
}

/** @internal */
export async function requestDevice(
  options: GpuOptions,
): Promise<{ gpu: GPU; adapter: GPUAdapter; device: GPUDevice; info: AdapterInfo }> {
  refuseUnknown(options, "powerPreference portable memoryBudget");
  const [gpu, adapter] = await requestAdapter(options);
  const requiredLimits: Record<string, number> = {};
  // The limits are getters of a prototype, which only `for in` lists.
  for (const name in adapter.limits) requiredLimits[name] = adapter.limits[name as keyof GPUSupportedLimits];
  const requiredFeatures = FEATURES.filter((feature) => adapter.features.has(feature));
  const device = await adapter
    .requestDevice(options.portable ? {} : { requiredLimits, requiredFeatures })
    .catch((cause) => {
      throw new TilewrightError("Device", `opening the GPU: ${reasonOf(cause)}`, { cause });
    });
  const { vendor, architecture, description, isFallbackAdapter: software = false } = adapter.info;
  const [f16, subgroups] = [device.features.has("shader-f16"), device.features.has("subgroups")];
  return { gpu, adapter, device, info: { vendor, architecture, description, software, f16, subgroups } };
}
