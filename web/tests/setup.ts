import { execFileSync } from "node:child_process";
import { test as base, expect } from "@playwright/test";

/** The folder that `scripts/test-web` fills, and that is served. */
export const ROOT = process.env.TILEWRIGHT_WEB_ROOT as string;

/** Runs the native command, and gives its JSON. */
export function native(...words: string[]) {
  return JSON.parse(execFileSync(process.env.TILEWRIGHT as string, [...words, "--json"], { stdio: "pipe" }).toString());
}

/** Its page has the package's names as globals, and it fails if anything there goes uncaught. */
export const test = base.extend({
  page: async ({ page }, use) => {
    const uncaught: string[] = [];
    page.on("pageerror", (error) => uncaught.push(error.message));
    await page.goto("/tests/page.html");
    await use(page);
    expect(uncaught).toEqual([]);
  },
});
