// Says where each of a model's files is, for each way that a model can be given.

import { refuseUnknown, TilewrightError } from "../errors.js";
import { pathOf } from "../node.js";
import { settings } from "../settings.js";
import { absolute } from "../urls.js";
import { Downloads } from "./download.js";
import type { FetchOptions, FileSource, Source } from "./options.js";

/** A folder, real or not. */
export interface Place {
  /** For messages. */
  name: string;
  /** The file with the weights, if the source or the options name one. */
  file: string | undefined;
  get(path: string): Promise<Blob | undefined>;
  /** Only for a model on the hub: a file of another model there. */
  getOfOther?(model: string, path: string): Promise<Blob | undefined>;
}

const HUB_NAME = /^\w[\w-]*\/\w[\w.-]*$/;
/** The names of {@link FetchOptions}, but for `externalData`, which only ONNX models have. */
export const FETCH_OPTIONS = "file revision headers cache signal onProgress";
const OPTIONS = `${FETCH_OPTIONS} externalData precision context chunk quantize cacheFormat pooling promptName prefix`;
export const WEIGHTS = /\.(onnx|gguf)$/i;

/** `isFile` says whether a URL that does not end in a slash is a file, rather than a folder. */
export function locate(source: Source, options: FetchOptions, isFile: (path: string) => boolean): Place {
  refuseUnknown(options, OPTIONS);
  const downloads = new Downloads(options);
  const place = placeOf(source, options, downloads, isFile);
  const { externalData = {} } = options;
  const external = isList(externalData)
    ? Array.from(externalData, (file) => [file.name, file] as const)
    : Object.entries(externalData);
  return {
    ...place,
    get: async (path) => {
      const own = external.find(([name]) => `/${path}`.endsWith(`/${name.replace(/^\.\//, "")}`))?.[1];
      if (own === undefined) return place.get(path);
      return isUrl(own) ? downloads.get(absolute(own), "required") : blobOf(own);
    },
  };
}

function placeOf(
  source: Source,
  options: FetchOptions,
  downloads: Downloads,
  isFile: (path: string) => boolean,
): Place {
  const { file, revision = "main" } = options;
  if (typeof source === "string" && HUB_NAME.test(source) && !WEIGHTS.test(source)) {
    const hub = absolute(settings.hub ?? "https://huggingface.co");
    const folder = within(hub, `${source}/resolve`);
    return {
      name: source,
      file,
      get: (path) => downloads.get(within(folder, path, revision), "hub", folder),
      getOfOther: async (model, path) =>
        HUB_NAME.test(model) ? downloads.get(within(hub, `${model}/resolve/main/${path}`), "other", folder) : undefined,
    };
  }
  if (isUrl(source)) {
    const url = absolute(source);
    if (url.pathname.endsWith("/") || !isFile(url.pathname)) {
      return { name: pathOf(url), file, get: (path) => downloads.get(within(url, path), "optional", url) };
    }
    const hasFolder = /^(https?|file):/.test(url.protocol);
    const [folder, own] = hasFolder ? [new URL(".", url), url.pathname.split("/").pop()] : [undefined, "model"];
    const get = async (path: string) => {
      if (path === own) return downloads.get(url, "required");
      return folder && downloads.get(within(folder, path), "optional", folder);
    };
    return { name: folder ? pathOf(folder) : "", file: own, get };
  }
  if (isList(source)) return chosen(Array.from(source), file);
  const blob = blobOf(source);
  const own = blob instanceof File && blob.name ? blob.name : "model";
  return { name: "", file: own, get: async (path) => (path === own ? blob : undefined) };
}

/** Files that a user picked, one by one or as a folder. */
function chosen(files: File[], named: string | undefined): Place {
  if (!files.every((file) => file instanceof File)) throw new TilewrightError("Input", "a list must hold only Files");
  const byPath = new Map(files.map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, file]));
  const weights = [...byPath.keys()].filter((path) => WEIGHTS.test(path));
  const file = named ?? (weights.length === 1 ? weights[0] : undefined);
  // Files that are picked one by one lose their folders.
  const get = async (path: string) =>
    byPath.get(path) ?? (path.endsWith(".json") ? undefined : byPath.get(path.replace(/.*\//, "")));
  return { name: "the chosen files", file, get };
}

function isUrl(source: unknown): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

function isList(source: unknown): source is ArrayLike<File> {
  return Array.isArray(source) || (typeof FileList !== "undefined" && source instanceof FileList);
}

/** The folder's query is kept, as it may hold a signature. */
function within(folder: URL, path: string, revision?: string): URL {
  const [url, parts] = [new URL(folder), [...(revision ? [revision] : []), ...path.split("/")]];
  url.pathname = [url.pathname.replace(/\/$/, ""), ...parts.map(encodeURIComponent)].join("/");
  return url;
}

function blobOf(source: Exclude<FileSource, string | URL>): Blob {
  if (source instanceof Blob) return source;
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) return new Blob([source as ArrayBuffer]);
  throw new TilewrightError("Input", "a model is given as a URL, a name on the hub, a File, a list of Files or bytes");
}
