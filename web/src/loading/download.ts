// Fetches files into blobs, which a browser keeps outside the page's memory, and caches them.

import { reasonOf, TilewrightError } from "../errors.js";
import { isFile, openFile } from "../node.js";
import type { FetchOptions } from "./options.js";

const CACHE = "tilewright-v1";
const VALIDATORS = ["etag", "last-modified"];

const WEIGHTS = /\.(onnx|gguf|safetensors)$/i;
const SETTINGS = /(?<!\/tokenizer|\.index)\.(json|jinja|md)$/i;

/**
 * A file that a folder may lack, one that must be there, one of a model on the hub, or one of another model
 * there, which may itself be gone.
 */
export type Expectation = "optional" | "required" | "hub" | "other";

/** The downloads of one load, which report their progress together. */
export class Downloads {
  #done = 0;
  #total = 0;
  /** Whether a file has come from the server, which shows that it is not away. */
  #isServed = false;

  constructor(private readonly options: FetchOptions) {}

  /** Undefined if there is no such file. `folder` is where the model's weights are. */
  async get(url: URL, expectation: Expectation, folder?: URL): Promise<Blob | undefined> {
    if (folder && isFile(folder)) await openFile(folder, true);
    if (isFile(url)) return openFile(url, expectation === "required");
    try {
      return await this.#get(url, expectation);
    } catch (cause) {
      this.options.signal?.throwIfAborted();
      // A model that is in the cache loads with no server. Settings that are not there are ones that it never had.
      if (folder && SETTINGS.test(url.pathname) && (await this.#hasWeightsOf(folder)) && !this.#isServed)
        return undefined;
      throw new TilewrightError("Download", `downloading ${url}: ${reasonOf(cause)}`, { cause, url });
    }
  }

  /** A cache may be absent, forbidden, damaged or full. None of that fails a load. */
  async #cache(): Promise<Cache | undefined> {
    return this.options.cache === false ? undefined : ignoring(() => caches.open(CACHE));
  }

  async #hasWeightsOf(folder: URL): Promise<boolean> {
    const cache = await this.#cache();
    const start = `${folder.origin}${folder.pathname.replace(/\/?$/, "/")}`;
    const stored = (await ignoring(() => cache?.keys())) ?? [];
    for (const request of stored.filter(({ url }) => url.startsWith(start) && WEIGHTS.test(new URL(url).pathname))) {
      if ((await ignoring(() => cache?.match(request)))?.ok) return true;
    }
    return false;
  }

  async #get(url: URL, expectation: Expectation): Promise<Blob | undefined> {
    const [cache, isOnHub] = [await this.#cache(), expectation === "hub" || expectation === "other"];
    const stored = await ignoring(() => cache?.match(url));
    if (stored?.ok && (isOnHub || (await this.#isCurrent(url, stored)))) {
      const blob = await ignoring(() => stored.blob());
      if (blob) return blob;
    }

    // The browser's own cache serves files that cannot be kept here, but must not answer with one that has changed.
    const unstored = cache && isOnHub ? "no-store" : "default";
    const fetched = this.#fetch(url, { cache: stored ? "no-cache" : unstored });
    const answer = await (stored?.status === 404 ? fetched.catch(() => stored) : fetched);
    const response = stored?.status === 404 && answer.status >= 429 ? stored : answer;
    if (isAbsence(response, expectation)) {
      void ignoring(() => response.body?.cancel());
      void ignoring(() => cache?.put(url, new Response(null, { status: 404 })));
      return undefined;
    }
    if (!response.ok) {
      const isRefusal = expectation === "hub" && [401, 403].includes(response.status);
      const hint = isRefusal ? ". There is no such model, or it is private or gated and needs a token in headers" : "";
      throw new Error(`status ${response.status}${hint}`);
    }
    this.#isServed = true;
    const blob = await this.#body(response);
    const headers = [...response.headers].filter(([name]) => VALIDATORS.includes(name));
    if (headers.length > 0 || isOnHub) void ignoring(() => cache?.put(url, new Response(blob, { headers })));
    return blob;
  }

  #fetch(url: URL, init: RequestInit): Promise<Response> {
    return fetch(url, { headers: this.options.headers, signal: this.options.signal, ...init });
  }

  /** A site can replace a file, so its server is asked. With no answer, the copy will do. */
  async #isCurrent(url: URL, stored: Response): Promise<boolean> {
    const now = await ignoring(() => this.#fetch(url, { method: "HEAD", cache: "no-store" }));
    this.options.signal?.throwIfAborted();
    if (!now || now.status >= 500) return true;
    return now.ok && VALIDATORS.every((name) => now.headers.get(name) === stored.headers.get(name));
  }

  async #body(response: Response): Promise<Blob> {
    // A compressed file has more bytes than its length says, so the total may have to follow.
    let left = Number(response.headers.get("content-length"));
    this.#total += left;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform: (piece, next) => {
        this.#done += piece.length;
        this.#total += Math.max(piece.length - left, 0);
        left = Math.max(left - piece.length, 0);
        this.options.onProgress?.({ task: "downloading", done: this.#done, total: this.#total });
        next.enqueue(piece);
      },
    });
    return new Response(response.body?.pipeThrough(counter, { signal: this.options.signal })).blob();
  }
}

function isAbsence({ ok, status, headers }: Response, expectation: Expectation): boolean {
  if (expectation === "required") return false;
  // For a missing file, the server of a single-page app sends its page, and a bucket says 403.
  const isPage = ok && headers.get("content-type")?.startsWith("text/html") === true;
  const isClosed = (status === 403 && expectation !== "hub") || (status === 401 && expectation === "other");
  return status === 404 || isPage || isClosed;
}

async function ignoring<T>(work: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch {
    return undefined;
  }
}
