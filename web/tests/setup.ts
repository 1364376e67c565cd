import { execFileSync } from "node:child_process";
import { test as base, expect, type Page } from "@playwright/test";
import puppeteer, { type Browser } from "puppeteer-core";

/** The folder that `scripts/test-web` fills, and that is served. */
export const ROOT = process.env.TILEWRIGHT_WEB_ROOT as string;

/** Runs the native command, and gives its JSON. */
export function native(...words: string[]) {
  return JSON.parse(execFileSync(process.env.TILEWRIGHT as string, [...words, "--json"], { stdio: "pipe" }).toString());
}

/** Whether to take only a sample of the kernel table. */
export const BRIEFLY = Number(process.env.TILEWRIGHT_ONE_IN ?? 1) > 1;

/** The native command's most likely tokens after a prompt. */
export function greedy(model: string, prompt: string, count: number) {
  return native("generate", model, "--raw", "--prompt", prompt, "--temperature", "0", "--max-tokens", `${count}`);
}

/** Its page has the package's names as globals, and it fails if anything there goes uncaught. */
export const test = base.extend<object, { inFirefox: boolean; firefox: Browser | undefined }>({
  inFirefox: [false, { option: true, scope: "worker" }],
  // Playwright drives only its own build of Firefox. Puppeteer's page has all that the tests of running use.
  firefox: [
    async ({ inFirefox }, use) => {
      const browser = inFirefox ? await launchFirefox() : undefined;
      await use(browser);
      await browser?.close();
    },
    { scope: "worker" },
  ],
  page: async ({ page: inChromium, firefox, baseURL }, use) => {
    const [page, uncaught] = [((await firefox?.newPage()) ?? inChromium) as Page, [] as string[]];
    page.on("pageerror", (error) => uncaught.push(error.message));
    await page.goto(`${baseURL}/tests/page.html`);
    await use(page);
    if (firefox) await page.close();
    expect(uncaught).toEqual([]);
  },
});

function launchFirefox(): Promise<Browser> {
  return puppeteer.launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX,
    extraPrefsFirefox: { "dom.webgpu.enabled": true, "gfx.webgpu.ignore-blocklist": true },
    env: { ...process.env, VK_DRIVER_FILES: process.env.TILEWRIGHT_NEW_LAVAPIPE },
    protocolTimeout: 600_000,
  });
}
