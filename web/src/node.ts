// What Node has in place of a page: npm's `webgpu` for the GPU, and files for URLs.
//
// Node's modules are fetched by a call, not an import, so that a browser's bundler sees none of them.

import { reasonOf, TilewrightError } from "./errors.js";

interface Modules {
  "node:fs/promises": {
    stat(url: URL): Promise<{ size: number }>;
    open(url: URL): Promise<{
      read(into: Uint8Array, at: number, length: number, position: number): Promise<{ bytesRead: number }>;
      close(): Promise<void>;
    }>;
  };
  "node:fs": { statSync(path: string, options: { throwIfNoEntry: false }): { isDirectory(): boolean } | undefined };
  "node:module": { createRequire(from: string): (name: "webgpu") => { create(flags: string[]): GPU; globals: object } };
  "node:url": { pathToFileURL(path: string): URL; fileURLToPath(url: URL): string };
}

const { process } = globalThis as { process?: { getBuiltinModule?<N extends keyof Modules>(name: N): Modules[N] } };

/** Electron's pages have both, and count as pages. */
export const isNode = process?.getBuiltinModule !== undefined && !("document" in globalThis);

function builtIn<N extends keyof Modules>(name: N): Modules[N] {
  return process?.getBuiltinModule?.(name) as Modules[N];
}

/** It is kept for good: Dawn crashes if this is collected while a device of it is in use. */
let instance: GPU | undefined;

/** Dawn's `navigator.gpu`. WebGPU's own classes become globals, as they are in a browser. */
export function dawn(): GPU {
  try {
    const { create, globals } = builtIn("node:module").createRequire(import.meta.url)("webgpu");
    for (const [name, own] of Object.entries(globals)) (globalThis as Record<string, unknown>)[name] ??= own;
    instance ??= create([]);
    return instance;
  } catch (cause) {
    const reason = `in Node, this needs \`npm install webgpu\`: ${reasonOf(cause).split("\n")[0]}`;
    throw new TilewrightError("NoAdapter", `no GPU adapter: ${reason}`, { cause });
  }
}

export function isFile(url: URL): boolean {
  return isNode && url.protocol === "file:";
}

/** For messages. */
export function pathOf(url: URL): string {
  return isFile(url) ? builtIn("node:url").fileURLToPath(url) : url.pathname;
}

/** A folder's URL ends in a slash. */
export function urlOfPath(path: string): URL {
  try {
    const isFolder = builtIn("node:fs").statSync(path, { throwIfNoEntry: false })?.isDirectory();
    return builtIn("node:url").pathToFileURL(isFolder ? `${path}/` : path);
  } catch (cause) {
    throw new TilewrightError("File", `${path}: ${reasonOf(cause)}`, { cause });
  }
}

/** Undefined if there is no such file and it is not `required`. */
export async function openFile(url: URL, required: boolean): Promise<Blob | undefined> {
  try {
    return new DiskBlob(url, 0, (await builtIn("node:fs/promises").stat(url)).size);
  } catch (cause) {
    const isAbsent = ["ENOENT", "ENOTDIR"].includes(`${(cause as { code?: string }).code}`);
    if (isAbsent && !required) return undefined;
    const reason = isAbsent ? "there is no such file or folder" : reasonOf(cause);
    throw new TilewrightError("File", `${pathOf(url)}: ${reason}`, { cause });
  }
}

/** As much of a blob as loading uses. Node's own `openAsBlob` stops at 4 GB. */
class DiskBlob extends Blob {
  constructor(
    private readonly url: URL,
    private readonly start: number,
    private readonly end: number,
  ) {
    super();
  }

  override get size(): number {
    return this.end - this.start;
  }

  override slice(start = 0, end = this.size): Blob {
    return new DiskBlob(this.url, this.start + Math.min(start, this.size), this.start + Math.min(end, this.size));
  }

  override async arrayBuffer(): Promise<ArrayBuffer> {
    const [file, bytes] = [await builtIn("node:fs/promises").open(this.url), new Uint8Array(this.size)];
    try {
      for (let at = 0; at < bytes.length; ) {
        const { bytesRead } = await file.read(bytes, at, bytes.length - at, this.start + at);
        if (bytesRead === 0) throw new Error("it has become shorter");
        at += bytesRead;
      }
      return bytes.buffer;
    } finally {
      await file.close();
    }
  }
}
