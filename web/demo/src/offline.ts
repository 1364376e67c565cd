// The package keeps a model that it has downloaded. This keeps the page and its wasm, without which that is of no use offline.

import worker from "./service-worker.ts?worker&url";

const CACHE = "tilewright-demo";
let kept: Promise<unknown> | undefined;

async function keep(): Promise<void> {
  const loaded = performance.getEntriesByType("resource").map(({ name }) => name);
  const own = [location.href, ...loaded.filter((url) => url.startsWith(new URL("assets/", location.href).href))];
  const cache = await caches.open(CACHE);
  await cache.addAll([...new Set(own)]);
  // What is left is from an earlier build of the page.
  for (const old of await cache.keys())
    if (!own.includes(old.url) && old.url.includes("/assets/")) await cache.delete(old);
  await navigator.serviceWorker.register(worker);
}

/** A browser that will not store it only stays as it was. */
export function keepForOffline(): Promise<unknown> {
  kept ??= keep().catch(() => {});
  return kept;
}
