// The package keeps a model that it has downloaded. This keeps the page and its wasm, without which that is of no use offline.

import worker from "./service-worker.ts?worker&url";

const PREFIX = `tilewright-demo ${new URL(".", location.href).href} `;
// This script's name has a hash of the build.
const CACHE = PREFIX + import.meta.url;
let kept: Promise<unknown> | undefined;

async function keep(): Promise<void> {
  const loaded = performance.getEntriesByType("resource").map(({ name }) => name);
  const own = [location.href, ...loaded.filter((url) => url.startsWith(new URL("assets/", location.href).href))];
  const cache = await caches.open(CACHE);
  await cache.addAll([...new Set(own)]);
  for (const name of await caches.keys()) if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  await navigator.serviceWorker.register(worker);
}

/** A browser that will not store it only stays as it was. */
export function keepForOffline(): Promise<unknown> {
  kept ??= keep().catch(() => {});
  return kept;
}
