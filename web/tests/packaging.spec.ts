// What `npm pack` makes, as a new project gets it.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { build, createServer, preview } from "vite";
import { ROOT } from "./setup.js";

let root: string;
const run = (command: string, ...words: string[]) => execFileSync(command, words, { cwd: root, encoding: "utf8" });

test.beforeAll(() => {
  root = mkdtempSync(join(tmpdir(), "tilewright-"));
  cpSync(join(import.meta.dirname, "project"), root, { recursive: true });
  cpSync(`${ROOT}/models/dense.onnx`, join(root, "public/dense.onnx"));
  cpSync(`${ROOT}/references/qwen3`, join(root, "public/qwen3"), { recursive: true });
  run(
    "npm",
    "install",
    "--silent",
    "--offline",
    `./${run("npm", "pack", "--silent", join(import.meta.dirname, "..")).trim()}`,
  );
});
test.afterAll(() => rmSync(root, { recursive: true }));

test("Node imports it, and without `webgpu` it says that there is no GPU", () => {
  const script = 'await import("tilewright/text"); console.log(await (await import("tilewright")).isSupported())';
  expect(run("node", "--input-type=module", "--eval", script)).toMatch(/false/);
});

test("its types check a program", () => {
  expect(run("tsc", "--noEmit", "--strict", "--target", "es2022", "--module", "preserve", "main.ts")).toBe("");
});

const servers = {
  "dev server": () => createServer({ root, logLevel: "warn" }).then((server) => server.listen()),
  build: () => build({ root, logLevel: "warn" }).then(() => preview({ root })),
};
for (const [name, serve] of Object.entries(servers)) {
  test(`it runs under Vite's ${name}, with no settings`, async ({ page }) => {
    const server = await serve();
    await page.goto(server.resolvedUrls.local[0]);
    await expect(page.locator("body")).not.toBeEmpty();
    expect(await page.locator("body").textContent()).toBe("1,600 2,4 A cat");
    await server.close();
  });
}
