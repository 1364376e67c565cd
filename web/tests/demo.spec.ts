import { readFileSync } from "node:fs";
import { expect, type Page } from "@playwright/test";
import { ROOT, test } from "./setup.js";

test.beforeEach(async ({ page }) => {
  await page.goto("/site/");
  // Until the GPU is open, a key that is pressed does nothing.
  await expect(page.getByRole("button", { name: "Send" })).toBeEnabled();
});

const part = (page: Page, name: string) => page.getByRole("region", { name });

test("a digit is drawn with a pointer or the keys", async ({ page }) => {
  const digit = part(page, "Draw a digit");
  await expect(digit.getByText("Ready.")).toBeVisible();
  const { x, y, width } = await digit.locator("canvas").boundingBox();
  for (let turn = 0; turn < 6.5; turn += 0.4) {
    await page.mouse.move(x + width * (0.5 - 0.2 * Math.sin(turn)), y + width * (0.5 - 0.3 * Math.cos(turn)));
    if (turn === 0) await page.mouse.down();
  }
  await page.mouse.up();
  await expect(digit.locator("output")).toHaveText("0");

  await digit.getByRole("button", { name: "Clear" }).press("Enter");
  await expect(digit.locator("output")).toHaveText("?");
  await page.keyboard.press("Shift+Tab");
  const seven = [
    "Space",
    ...Array(6).fill("ArrowRight"),
    ...Array(3).fill(["ArrowDown", "ArrowDown", "ArrowLeft", "ArrowDown"]).flat(),
  ];
  for (const key of seven) await page.keyboard.press(key);
  await expect(digit.locator("output")).toHaveText("7");
});

test("sentences are searched by meaning, and shown as text", async ({ page }) => {
  const search = part(page, "Search by meaning");
  await search.getByText("Edit the sentences").press("Enter");
  await search.locator("textarea").fill("Rates rose.\nA <i>kitten</i> naps.");
  await search.getByRole("searchbox").fill("a sleeping cat");
  await page.keyboard.press("Enter");
  await expect(search.getByRole("status")).toContainText("The query took");
  await expect(search.locator(".label")).toHaveText(["A <i>kitten</i> naps.", "Rates rose."]);
});

test("a model that does not download shows its error", async ({ page }) => {
  await page.route("**/hub/**", (route) => route.fulfill({ status: 503 }));
  await page.getByRole("button", { name: "Search" }).click();
  await expect(part(page, "Search by meaning").getByRole("status")).toContainText("status 503");
});

test("the chat shows its loading, answers and stops", { tag: "@slow" }, async ({ page }) => {
  const chat = part(page, "Chat");
  await chat.getByRole("textbox").fill("<b>Hi</b>");
  await page.keyboard.press("Enter");
  await expect(chat.getByRole("progressbar")).toBeVisible();
  await expect(chat.locator(".user")).toHaveText("<b>Hi</b>");
  await expect(chat.getByRole("status")).toContainText("a second");
  await chat.getByRole("button", { name: "Stop" }).click();
  await expect(chat.getByRole("status")).toContainText("Stopped.");
  await expect(chat.locator(".assistant")).toContainText(/\w/);
});

test("an ONNX file is described and timed, or refused", async ({ page }) => {
  const own = part(page, "Try your own model");
  await own.locator("input[type=file]").setInputFiles([`${ROOT}/models/external.bin`, `${ROOT}/models/external.onnx`]);
  await expect(own.getByRole("status")).toContainText(/[\d.]+ ms a run/);
  await expect(own.locator(".inputs")).toHaveText("xf32 [batch, 64]");
  await expect(own.locator(".chips")).toContainText("MatMul × 1");
  await expect(own.getByLabel("batch")).toHaveValue("1");

  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], "<img src=x>.onnx"));
      return transfer;
    },
    Array.from(readFileSync(`${ROOT}/models/unknown.onnx`)),
  );
  await own.dispatchEvent("drop", { dataTransfer });
  await expect(own.getByRole("status")).toContainText("Mystery");
  await expect(own.getByRole("heading", { level: 3 })).toHaveText("<img src=x>.onnx");
  await expect(own.locator(".inputs dt")).toHaveText("<b>x</b>");
});

test("the benchmark checks and charts each kernel, and all fits a phone", async ({ page }) => {
  await page.setViewportSize({ width: 320, height: 640 });
  const bench = part(page, "Benchmark this GPU");
  await bench.getByRole("button").press("Enter");
  await expect(bench.getByRole("status")).toHaveText(/right|wrong/);
  expect(await bench.getByRole("status").textContent()).toBe("All 7 results were right.");
  await expect(bench.locator(".figure")).toHaveText(Array(7).fill(/[1-9]/));
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
});

test("without WebGPU, the page says so", async ({ page }) => {
  await page.addInitScript(() => delete Navigator.prototype.gpu);
  await page.reload();
  await expect(page.locator("#adapter")).toContainText("this browser does not have WebGPU");
  await expect(page.getByRole("button", { name: "Send" })).toBeDisabled();
});
