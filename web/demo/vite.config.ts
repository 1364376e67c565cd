import { defineConfig } from "vite";

export default defineConfig({
  // So that the site works from any folder of a host.
  base: "./",
  build: { outDir: "../site", emptyOutDir: true, assetsInlineLimit: 0 },
});
