import { Gpu } from "tilewright";
import { Tokenizer } from "tilewright/text";

async function main(): Promise<string> {
  using gpu = await Gpu.open();
  using model = await gpu.load("dense.onnx");
  using double = await gpu.compile({ x: { shape: [2] } }, (_, { x }) => ({ y: x.mul(2) }));
  using tokenizer = await Tokenizer.load("./qwen3/");
  const { y } = await model.run({ x: new Float32Array(64) });
  return [y.shape, (await double.run({ x: [1, 2] })).y.data, tokenizer.decode(tokenizer.encode("A cat"))].join(" ");
}

document.body.textContent = await main().catch(String);
