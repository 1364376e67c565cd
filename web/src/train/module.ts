// The wasm that has gradients, and the way of tensors into it and out.

import * as bindings from "#train";
import { TilewrightError } from "../errors.js";
import { Runtime } from "../runtime.js";
import { settings } from "../settings.js";
import { decode, type Encoded, encode, type Tensor, type TensorInfo, type TensorLike } from "../tensor.js";

export const train = new Runtime(bindings, () => settings.trainWasm ?? new URL("./train.wasm", import.meta.url));

/** Lends `work` a copy of the tensors as they are now. */
export async function withInputs<T>(
  declared: readonly TensorInfo[],
  given: Partial<Record<string, TensorLike>>,
  work: (inputs: bindings.Inputs) => Promise<T>,
): Promise<T> {
  const inputs = train.now(() => new bindings.Inputs());
  try {
    for (const [name, tensor] of Object.entries(given ?? {})) {
      const [label, wanted] = [`input ${JSON.stringify(name)}`, declared.find((own) => own.name === name)];
      if (!wanted) throw new TilewrightError("Input", `${label}: the inputs are ${declared.map((own) => own.name)}`);
      if (tensor) train.now(() => inputs.host(name, encode(label, tensor, wanted)));
    }
    return await work(inputs);
  } finally {
    train.free(inputs);
  }
}

export function tensorsOf<Name extends string>(pairs: [Name, Encoded][]): Record<Name, Tensor> {
  return Object.fromEntries(pairs.map(([name, tensor]) => [name, decode(tensor)])) as Record<Name, Tensor>;
}
