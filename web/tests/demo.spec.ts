import { existsSync, readFileSync } from "node:fs";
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

test("a symbol is learnt from one drawing, and the digits stay", { tag: "@slow" }, async ({ page }) => {
  const digit = part(page, "Draw a digit");
  const draw = async (...points) => {
    await digit.getByRole("button", { name: "Clear" }).click();
    await expect(digit.locator("output")).toHaveText("?");
    const { x, y, width } = await digit.locator("canvas").boundingBox();
    for (const [at, [across, down]] of points.entries()) {
      await page.mouse.move(x + (width * across) / 10, y + (width * down) / 10);
      if (at === 0) await page.mouse.down();
    }
    await page.mouse.up();
    await expect(digit).toHaveAttribute("aria-busy", "false");
    return digit.locator("output").textContent();
  };
  await draw([1, 2], [3, 8], [5, 3], [7, 8], [9, 2]);
  await digit.getByRole("button", { name: "Learn" }).click();
  await expect(digit.getByText("Learnt in")).toBeVisible();
  expect(await draw([2, 3], [3.5, 8], [5, 4.5], [6.5, 7.5], [8.5, 2.5])).toBe("★");
  expect(await draw([3, 2], [7, 2], [4.5, 8])).toBe("7");
  expect(await draw([5, 2], [5, 8])).toBe("1");
  expect(await draw([6, 8], [6, 2], [2.5, 6], [7.5, 6])).toBe("4");
});

test("sentences are searched by meaning, shown as text, and searched offline", async ({ page }) => {
  const search = part(page, "Search by meaning");
  await search.getByText("Edit the sentences").press("Enter");
  await search.locator("textarea").fill("Rates rose.\nA <i>kitten</i> naps.");
  await search.getByRole("searchbox").fill("a sleeping cat");
  await page.keyboard.press("Enter");
  await expect(search.getByRole("status")).toContainText("The query took");
  await expect(search.locator(".label")).toHaveText(["A <i>kitten</i> naps.", "Rates rose."]);

  // And again with no network, after a reload.
  await page.evaluate(() => navigator.serviceWorker.ready.then(() => {}));
  await page.context().setOffline(true);
  await page.context().route("**", (route) => route.abort());
  await page.reload();
  await search.getByRole("button", { name: "Search" }).click();
  await expect(search.getByRole("status")).toContainText(/The query took|download/);
  await expect(search.locator(".label").first()).toHaveText(/bread|soup/);
  expect(await search.getByRole("status").textContent()).toContain("The query took");
});

test("a failed download names its file, and can be tried again or stopped", async ({ page }) => {
  const search = part(page, "Search by meaning");
  await page.route("**/hub/**", (route) => route.fulfill({ status: 503 }));
  await search.getByRole("button", { name: "Search" }).click();
  await expect(search.getByRole("status")).toContainText(/The file model.onnx did not download.*status 503/);
  await page.route("**/hub/**", () => {});
  await search.getByRole("button", { name: "Try again" }).click();
  await search.getByRole("button", { name: "Stop" }).click();
  await expect(search.getByRole("status")).toHaveText("Stopped.");
  await expect(search.getByRole("button", { name: "Search" })).toBeVisible();
});

test("the chat keeps a question that it could not send, and sends one right after New chat", async ({ page }) => {
  const chat = part(page, "Chat");
  await page.route("**/hub/**", (route) => route.abort());
  await chat.getByRole("textbox").fill("First");
  await page.keyboard.press("Enter");
  await expect(chat.getByRole("status")).toContainText("Check your connection");
  await expect(chat.getByRole("textbox")).toHaveValue("First");

  // With a draft in its place, the question stays in the log.
  await chat.locator("form").evaluate((form: HTMLFormElement) => {
    form.requestSubmit();
    form.message.value = "Draft";
  });
  await expect(chat.getByRole("status")).toContainText("Check your connection");

  await page.route("**/hub/**", () => {});
  await chat.getByRole("button", { name: "Try again" }).click();
  await expect(chat.locator(".user")).toHaveText(["First"]);
  await chat.locator("form").evaluate((form: HTMLFormElement) => {
    form.reset();
    form.message.value = "Second";
    form.requestSubmit();
  });
  await expect(chat.getByRole("status")).toHaveText("Reading…");
  await expect(chat.locator(".user")).toHaveText(["Second"]);
  await expect(chat.getByRole("textbox")).toBeFocused();
});

test("a file and the microphone are transcribed", { tag: "@slow" }, async ({ page }) => {
  const [speech, folder] = [part(page, "Transcribe speech"), `${ROOT}/references/speech`];
  await page.route("**/whisper-tiny/**", (route) => {
    const path = `${folder}/short/${route.request().url().split("/").pop()}`;
    return route.fulfill(existsSync(path) ? { path } : { status: 404 });
  });
  await speech.locator("input").setInputFiles(`${folder}/sentence.wav`);
  await expect(speech.getByRole("status")).toContainText("It took");
  await expect(speech.locator("dt").first()).toHaveText("0:00");

  await page.evaluate(() => {
    navigator.mediaDevices.getUserMedia = async () => {
      const context = new AudioContext();
      const [silence, microphone] = [
        new ConstantSourceNode(context, { offset: 0 }),
        context.createMediaStreamDestination(),
      ];
      silence.connect(microphone);
      silence.start();
      return microphone.stream;
    };
  });
  await speech.getByRole("button", { name: "Record", exact: true }).click();
  await expect(speech.getByRole("status")).toHaveText("Recording…");
  await page.waitForTimeout(1500);
  await speech.getByRole("button", { name: "Stop" }).click();
  await expect(speech.getByRole("status")).not.toHaveText(/…|%/);
  expect(await speech.getByRole("status").textContent()).toBe("Nothing was said.");
});

test("the pad stands out in light and in dark", async ({ page }) => {
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    const [pad, card] = await page.locator("#digit canvas").evaluate((canvas) => {
      const green = (own) => Number(getComputedStyle(own).backgroundColor.match(/\d+/g)[1]);
      return [canvas, canvas.closest("section")].map(green);
    });
    expect(Math.abs(pad - card)).toBeGreaterThan(150);
  }
});

test("progress is in a unit that suits the file", async ({ page }) => {
  await page.addInitScript(() => {
    globalThis.said = new Set();
    const note = () => said.add(document.querySelector("#digit .status")?.textContent);
    new MutationObserver(note).observe(document, { childList: true, subtree: true });
  });
  await page.reload();
  await expect(part(page, "Draw a digit").getByText("Ready.")).toBeVisible();
  expect(await page.evaluate(() => [...said].join())).toMatch(/GPU: \d+ of [1-9]\d* kB/);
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
  // It is dropped while the first is being timed.
  await own.evaluate((section, dataTransfer) => {
    section.querySelector("form").requestSubmit();
    section.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, dataTransfer);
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

test.describe("a Firefox without WebGPU", () => {
  test.use({ userAgent: "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0" });
  test("is not told to try Firefox", async ({ page }) => {
    await page.addInitScript(() => delete Navigator.prototype.gpu);
    await page.reload();
    await expect(page.locator("#adapter")).toContainText("about:config");
    await expect(page.locator("#adapter")).not.toContainText("Firefox");
  });
});
