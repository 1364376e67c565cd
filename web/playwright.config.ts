import { defineConfig } from "@playwright/test";

const PORT = 4731;

/** Firefox and Dawn get the tests of running. In CI, they get only those with this tag. */
const others = {
  testDir: "tests",
  fullyParallel: true,
  grep: Number(process.env.TILEWRIGHT_ONE_IN ?? 1) > 1 ? /@everywhere/ : undefined,
  grepInvert: /@chromium|@slow/,
};

export default defineConfig<{ inFirefox: boolean }>({
  projects: [
    { name: "chromium", testDir: "tests", testIgnore: "node.spec.ts", fullyParallel: true },
    {
      name: "firefox",
      ...others,
      testMatch: /(kernels|operations|running|text|training)\.spec/,
      use: { inFirefox: true },
    },
    { name: "dawn", ...others, testMatch: "node.spec.ts" },
    { name: "bench", testDir: "bench", testMatch: "minilm.ts", timeout: 0 },
    { name: "waits", testDir: "bench", testMatch: "waits.ts", use: { inFirefox: true } },
  ],
  timeout: 600_000,
  expect: { timeout: 300_000 },
  // A software adapter runs a shader on every core, but compiles it on one.
  workers: 2,
  reporter: "list",
  use: {
    baseURL: `http://127.0.0.1:${PORT}`,
    launchOptions: { executablePath: process.env.CHROMIUM, args: ["--enable-unsafe-webgpu"] },
  },
  webServer: {
    command: `python3 -m http.server --bind 127.0.0.1 ${PORT}`,
    cwd: process.env.TILEWRIGHT_WEB_ROOT,
    port: PORT,
    stderr: "ignore",
  },
});
