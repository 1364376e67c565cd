// The package on Dawn, under Node. Each test is a program of its own, which must end by itself.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, test } from "@playwright/test";
import { expectRight, FAMILIES } from "./families.js";
import { BRIEFLY, greedy, native, ROOT } from "./setup.js";

const everywhere = { tag: "@everywhere" };

/** `work` has the package's names as globals, and starts in the folder of fixtures. */
function inNode(work, given?) {
  const program = `
    Object.assign(globalThis, await import("${ROOT}/dist/index.js"), await import("${ROOT}/dist/text.js"));
    Object.assign(globalThis, await import("${ROOT}/tests/helpers.js"));
    console.log(JSON.stringify(await (${work})(${JSON.stringify(given)})));`;
  const env = { ...process.env, VK_DRIVER_FILES: process.env.TILEWRIGHT_NEW_LAVAPIPE };
  const options = { cwd: ROOT, env, encoding: "utf8", stdio: "pipe", timeout: 590_000 } as const;
  return JSON.parse(execFileSync(process.execPath, ["--input-type=module", "--eval", program], options));
}

for (const [name, digits] of Object.entries({ dense: 4, half: 2, external: 4 })) {
  test(`${name}.onnx runs from a path`, everywhere, () => {
    const { x, y } = JSON.parse(readFileSync(`${ROOT}/models/${name}.json`, "utf8"));
    const [got, adapter] = inNode(
      async ([name, x]) => {
        const gpu = await Gpu.open();
        return [[...(await (await gpu.load(`models/${name}.onnx`)).run({ x })).y.data], gpu.adapter];
      },
      [name, x],
    );
    expect(got).toEqual(y.map((own) => expect.closeTo(own, digits)));
    expect(adapter).toMatchObject({ f16: true, subgroups: true });
  });
}

test("a path stays a path, and its failures name it", everywhere, () => {
  const folder = mkdtempSync(`${tmpdir()}/50% #é? `);
  for (const file of ["external.onnx", "external.bin"]) cpSync(`${ROOT}/models/${file}`, `${folder}/${file}`);
  const [loaded, missing, noFolder, empty, outside] = inNode(async (folder) => {
    const gpu = await Gpu.open();
    const model = await gpu.load(`${folder}/external.onnx`);
    await model.warmUp({ x: [1, 64] });
    const bad = await gpu.load("./models/lookup.onnx");
    return [
      model.inputs[0].name,
      await failureOf(() => gpu.load(`${folder}/none.onnx`)),
      await failureOf(() => gpu.load(`${folder}/none/`)),
      await failureOf(() => gpu.load(folder)),
      await failureOf(() => bad.run({ x: [5000] })),
    ];
  }, folder);
  rmSync(folder, { recursive: true });
  expect([loaded, missing]).toEqual(["x", `File: ${folder}/none.onnx: there is no such file or folder`]);
  expect(noFolder).toBe(`File: ${folder}/none/: there is no such file or folder`);
  expect(empty).toContain(folder);
  expect(outside).toMatch(/^Data: .*Gather/);
});

test("a GPU that the program has set up itself is taken", everywhere, () => {
  const [asked, y] = inNode(async (root) => {
    const { create, globals } = process.getBuiltinModule("node:module").createRequire(`${root}/`)("webgpu");
    let [own, asked] = [create([]), 0];
    Object.assign(globalThis, globals);
    Object.defineProperty(globalThis, "navigator", { get: () => ({ gpu: ++asked && own }) });
    const gpu = await Gpu.open();
    const model = await gpu.compile({ x: { shape: [1] } }, (_, { x }) => ({ y: x.add(1) }));
    const { y } = await model.run({ x: [1] });
    gpu.dispose();
    own = undefined;
    return [asked, y.data[0]];
  }, ROOT);
  expect([asked > 0, y]).toEqual([true, 2]);
});

test("a language model's folder generates the native tokens", everywhere, () => {
  const ids = inNode(async () => {
    const [model, ids] = [await LanguageModel.load(await Gpu.open(), "./references/llama3", { precision: "f32" }), []];
    for await (const { id } of model.generate(model.tokenizer.encode("A cat"), { temperature: 0, maxTokens: 8 }))
      ids.push(id);
    return ids;
  });
  expect(ids).toEqual(greedy(`${ROOT}/references/llama3`, "A cat", 8).tokens);
});

test("MiniLM comes from a hub, and agrees with the native result", ({ baseURL }) => {
  const name = "Xenova/all-MiniLM-L6-v2";
  const got = inNode(
    async ([hub, name]) => {
      configure({ hub });
      return [...(await (await Embedder.load(await Gpu.open(), name)).embed("A cat sleeps.")).data];
    },
    [`${baseURL}/hub`, name],
  );
  expect(got).toEqual(native("embed", name, "A cat sleeps.").embeddings[0].vector.map((own) => expect.closeTo(own, 4)));
});

for (const { number, title, details } of FAMILIES) {
  test(title, details, () => {
    const outcome = inNode(
      async ([root, family, briefly]) => {
        // The table has no package around it, so here wgpu must be shown a window.
        const require = process.getBuiltinModule("node:module").createRequire(`${root}/`);
        const [{ create, globals }, table] = [require("webgpu"), require("./table/table.js")];
        Object.assign(globalThis, globals, { Window: class {} });
        Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) } });
        GPUSupportedFeatures.prototype.values ??= function () {
          return [...this].values();
        };
        table.initSync({ module: require("node:fs").readFileSync(`${root}/table/table_bg.wasm`) });
        const outcome = await require("./tests/table.js").checkFamily(table, family, briefly);
        navigator.gpu = undefined;
        return outcome;
      },
      [ROOT, number, BRIEFLY],
    );
    expectRight(outcome, ["f16", "f16-arithmetic", "subgroups"]);
  });
}
