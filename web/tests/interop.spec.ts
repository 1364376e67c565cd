// A page's own images and buffers, on the package's device.

import { expect } from "@playwright/test";
import { test } from "./setup.js";

const near = (values: number[]) => values.map((own) => expect.closeTo(own, 2));

test("images, canvases and video frames become tensors", async ({ page }) => {
  const { plain, options } = await page.evaluate(async () => {
    const [gpu, pixels] = [await Gpu.open(), new ImageData(Uint8ClampedArray.of(255, 51, 0, 255, 0, 153, 204, 255), 2)];
    const canvas = Object.assign(document.createElement("canvas"), { width: 2, height: 1 });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const [image, frame] = [
      Object.assign(new Image(9, 9), { src: canvas.toDataURL() }),
      new VideoFrame(canvas, { timestamp: 0 }),
    ];
    await image.decode();
    const read = async (tensor) => [tensor.shape, [...(await tensor.read()).data]];
    const made = [pixels, canvas, image, await createImageBitmap(pixels), frame].map((own) => gpu.fromImage(own));
    frame.close();
    const given = { width: 1, channels: "bgr", channelsLast: true, mean: 0.5, deviation: [1, 0.1, 2] };
    const others = [given, { channels: "gray", gamma: "linear" }].map((own) => gpu.fromImage(pixels, own));
    const [plain, options] = [made, others].map((all) => Promise.all(all.map((own) => own.then(read))));
    return { plain: await plain, options: await options };
  });
  expect(plain).toEqual(Array(5).fill([[1, 3, 1, 2], near([1, 0, 0.2, 0.6, 0, 0.8])]));
  expect(options).toEqual([
    [[1, 1, 1, 3], near([-0.1, -1, 0])],
    [[1, 1, 1, 2], near([0.318, 0.256])],
  ]);
});

test("a page's buffer goes into a model, and the result's buffer into the page's own commands", async ({ page }) => {
  const values = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const { device } = gpu;
    const own = device.createBuffer({ size: 16, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    device.queue.writeBuffer(own, 0, Float32Array.of(9, 1, 2, 3));
    const model = await gpu.compile({ x: { shape: [3] } }, (_, { x }) => ({ y: x.mul(2) }));
    const { y } = await model.runOnDevice({ x: await gpu.fromBuffer(own, { shape: [3], offset: 4 }) });

    const readback = device.createBuffer({ size: 12, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(y.buffer, 0, readback, 0, 12);
    device.queue.submit([encoder.finish()]);
    await readback.mapAsync(GPUMapMode.READ);
    return [...new Float32Array(readback.getMappedRange())];
  });
  expect(values).toEqual([2, 4, 6]);
});

test("wrong buffers and images are refused, and the page's handler hears nothing", async ({ page }) => {
  const { failures, heard, bytes } = await page.evaluate(async () => {
    const [gpu, other, heard] = [await Gpu.open(), await Gpu.open(), []];
    gpu.device.onuncapturederror = ({ error }) => heard.push(error.message);
    const buffer = ({ device }, usage = GPUBufferUsage.COPY_SRC) => device.createBuffer({ size: 16, usage });
    const failures = await Promise.all(
      [
        () => gpu.fromBuffer(buffer(gpu, GPUBufferUsage.VERTEX), { shape: [4] }),
        () => gpu.fromBuffer(buffer(gpu), { shape: [5] }),
        () => gpu.fromBuffer(buffer(gpu), { shape: [4], dtype: "u8" }),
        () => gpu.fromBuffer(buffer(other), { shape: [4] }),
        () => gpu.fromImage(new ImageData(1, 1), { std: 0.5 }),
        () => gpu.fromImage(new Image()),
        () => gpu.fromImage({ width: 1, height: 1 }),
        () => gpu.fromImage(new ImageData(1, 1), { channels: "cmyk" }),
      ].map(failureOf),
    );
    await gpu.wait();
    return { failures, heard, bytes: gpu.usage().bytes };
  });
  const causes = [
    "COPY_SRC",
    "needs 20 bytes, but it has 16",
    "and not u8",
    "Device",
    "no option std",
    "createImageBitmap",
    "createImageBitmap",
    "rgb, bgr, rgba",
  ];
  expect(failures).toEqual(causes.map((cause) => expect.stringMatching(new RegExp(`^Input: .*${cause}`, "s"))));
  expect([heard, bytes]).toEqual([[], 0]);
});
