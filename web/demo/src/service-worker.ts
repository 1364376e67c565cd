// Answers for the page's own files when their server does not, with the copies that `offline.ts` has kept.

interface FetchEvent extends Event {
  request: Request;
  respondWith(response: Promise<Response>): void;
}

const folder = new URL(".", location.href).href;

addEventListener("fetch", (event) => {
  const { request } = event as FetchEvent;
  if (request.mode !== "navigate" && !request.url.startsWith(`${folder}assets/`)) return;
  const copy = async () => (await caches.match(request, { ignoreVary: true })) ?? Response.error();
  (event as FetchEvent).respondWith(fetch(request).catch(copy));
});
