import { TilewrightError } from "./errors.js";
import { isNode, urlOfPath } from "./node.js";

/** From the page, or in Node as a path. */
export function absolute(url: string | URL): URL {
  const base = globalThis.document?.baseURI ?? globalThis.location?.href;
  if (isNode && !base && typeof url === "string" && !/^(https?|file|blob|data):/i.test(url)) return urlOfPath(url);
  if (URL.canParse(url, base)) return new URL(url, base);
  throw new TilewrightError("Input", `${JSON.stringify(url)} is not a URL`);
}
