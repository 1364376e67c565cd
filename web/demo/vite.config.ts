import { defineConfig } from "vite";

export default defineConfig({
  // So that the site works from any folder of a host.
  base: "./",
  build: { outDir: "../site", emptyOutDir: true, assetsInlineLimit: 0 },
  // A service worker serves only its own folder, so it cannot lie with the assets.
  worker: { rolldownOptions: { output: { entryFileNames: "[name].js" } } },
});
