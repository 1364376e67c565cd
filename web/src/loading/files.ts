// Lets wasm, which cannot wait, read blobs, which make it wait.
//
// A read of bytes that are not at hand fails, and starts to fetch them. An upload of weights then waits for their
// arrival, and any other call is made again. So only the piece that is being uploaded is ever in memory.

import { reasonOf, TilewrightError } from "../errors.js";
import type { FetchOptions, Source } from "./options.js";
import { outline } from "./outline.js";
import { locate, type Place, WEIGHTS } from "./sources.js";

/** Enough for the settings, the tokenizer or the header that a file starts with. */
const START_BYTES = 16 << 20;

interface Piece {
  blob: Blob;
  offset: number;
  bytes: Uint8Array;
}

/** A file, as wasm sees it. */
interface Contents {
  size: number;
  read(offset: number, into: Uint8Array): boolean;
  arrival(then: (came: boolean) => void): void;
}

export class Files {
  readonly name: string;
  readonly isOnHub: boolean;
  #fetching = new Map<string, Promise<void>>();
  #found = new Map<string, Blob | undefined>();
  #misses: Promise<unknown>[] = [];
  #pieces: Piece[] = [];
  /** The pieces that were read or asked for since the last wait. */
  #wanted = new Set<Piece>();
  /** The pieces that the call in progress starts over with. */
  #needed = new Set<Piece>();
  /** Why bytes did not arrive. */
  #failure: unknown;

  constructor(
    private readonly place: Place,
    private readonly options: FetchOptions,
    private readonly isOnnx: (path: string) => boolean,
  ) {
    options.signal?.throwIfAborted();
    this.name = place.name;
    this.isOnHub = place.getOfOther !== undefined;
  }

  /** Starts on files that will be asked for. One that fails matters only if it is. */
  prefetch(paths: string[]): void {
    for (const path of paths) this.#fetch(path).catch(() => {});
  }

  /** Waits for those, so that costly work is not started over for each. The first is the one that must be there. */
  async prefetched(): Promise<void> {
    const [first, ...others] = this.#fetching.values();
    await first;
    await Promise.allSettled(others);
  }

  /** Repeats `make` until it has had all that it asked for. */
  async open<T extends { free(): void }>(make: () => T): Promise<T> {
    const whole = () => {
      this.options.signal?.throwIfAborted();
      const made = make();
      if (this.#misses.length === 0) return made;
      // It did without an optional part, which is on its way.
      made.free();
      throw new Error("incomplete");
    };
    return this.use(whole);
  }

  /** Repeats `work` for as long as it fails for want of bytes, and then lets the bytes go. */
  async use<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      for (;;) {
        try {
          return await work();
        } catch (error) {
          if (this.#misses.length === 0) throw this.#failure ?? error;
        }
        await this.#wait();
        for (const piece of this.#wanted) this.#needed.add(piece);
      }
    } finally {
      [this.#pieces, this.#misses, this.#failure, this.#needed] = [[], [], undefined, new Set()];
      this.#wanted.clear();
    }
  }

  /** For wasm. `otherModel` is a name on the hub, for a file that is not this model's own. */
  find(name: string, otherModel?: string): Contents | undefined {
    // None of a model's own paths starts with a slash.
    const path = otherModel ? `/${otherModel}/${name}` : name;
    if (!this.#found.has(path)) {
      this.#miss(
        otherModel ? this.#fetch(path, async () => this.place.getOfOther?.(otherModel, name)) : this.#fetch(path),
      );
      throw new Error("not fetched yet");
    }
    const blob = this.#found.get(path);
    return (
      blob && {
        size: blob.size,
        read: (offset, into) => this.#read(path, blob, offset, into),
        arrival: (then) => this.#arrival(then),
      }
    );
  }

  #fetch(path: string, get = () => this.place.get(path)): Promise<void> {
    const fetch = async () => {
      const blob = await get();
      if (blob && this.isOnnx(path)) {
        const weights = `${path} (its weights)`;
        const small = await outline(blob, weights.replace(/.*\//, "")).catch(unreadable(path));
        await this.#load(path, small, 0, small.size);
        this.#found.set(weights, blob).set(path, small);
      } else {
        if (blob) await this.#load(path, blob, 0, START_BYTES);
        this.#found.set(path, blob);
      }
    };
    if (!this.#fetching.has(path)) this.#fetching.set(path, fetch());
    return this.#fetching.get(path) as Promise<void>;
  }

  #read(path: string, blob: Blob, offset: number, into: Uint8Array): boolean {
    const end = offset + into.length;
    const piece = this.#pieces.find(
      (own) => own.blob === blob && own.offset <= offset && end <= own.offset + own.bytes.length,
    );
    if (piece) {
      into.set(piece.bytes.subarray(offset - piece.offset, end - piece.offset));
      this.#wanted.add(piece);
    } else if (end <= blob.size) {
      this.#miss(this.#load(path, blob, offset, end));
    }
    return piece !== undefined;
  }

  async #load(path: string, blob: Blob, offset: number, end: number): Promise<void> {
    const buffer = await blob.slice(offset, end).arrayBuffer().catch(unreadable(path));
    const piece = { blob, offset, bytes: new Uint8Array(buffer) };
    this.#pieces.push(piece);
    this.#wanted.add(piece);
  }

  #miss(coming: Promise<unknown>): void {
    coming.catch(() => {});
    this.#misses.push(coming);
  }

  #wait(): Promise<unknown> {
    return Promise.all(this.#misses.splice(0));
  }

  #arrival(then: (came: boolean) => void): void {
    if (this.#misses.length === 0) {
      then(false);
      return;
    }
    // The next try reads what this one read, and what it missed. All else has been uploaded.
    this.#pieces = this.#pieces.filter((piece) => this.#wanted.has(piece) || this.#needed.has(piece));
    this.#wanted.clear();
    this.#wait().then(
      () => then(true),
      (failure) => {
        this.#failure = failure;
        then(false);
      },
    );
  }
}

/** A model's files, and the one that has its weights, if that is named. */
export function filesOf(source: Source, options: FetchOptions, isOnnx: boolean): [Files, string | undefined] {
  const place = locate(source, options, (path) => WEIGHTS.test(path));
  const isExport = (path: string) =>
    path === place.file ? !/\.(safetensors|gguf)/i.test(path) : /\.onnx$/i.test(path);
  return [new Files(place, options, (path) => isOnnx && isExport(path)), place.file];
}

function unreadable(path: string): (cause: unknown) => never {
  return (cause) => {
    throw new TilewrightError("File", `${path}: ${reasonOf(cause)}`, { cause });
  };
}
