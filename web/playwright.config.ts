import { defineConfig } from "@playwright/test";

const PORT = 4731;

export default defineConfig({
  projects: [
    { name: "tests", testDir: "tests", fullyParallel: true },
    { name: "bench", testDir: "bench", testMatch: "minilm.ts", timeout: 0 },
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
