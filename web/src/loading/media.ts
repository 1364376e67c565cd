import { TilewrightError } from "../errors.js";
import { absolute } from "../urls.js";
import { Downloads } from "./download.js";
import type { FileSource } from "./options.js";

export function isFileSource(given: unknown): given is FileSource {
  const isBytes = given instanceof ArrayBuffer || given instanceof Uint8Array;
  return isBytes || typeof given === "string" || given instanceof URL || given instanceof Blob;
}

/** The contents of an image's or a recording's file, and a name for messages. It is the user's, so it is not cached. */
export async function readMedia(source: FileSource, signal: AbortSignal | undefined): Promise<[Blob, string]> {
  if (typeof source !== "string" && !(source instanceof URL)) {
    return [new Blob([source as BlobPart]), source instanceof File ? source.name : "the file"];
  }
  const blob = await new Downloads({ cache: false, signal }).get(absolute(source), "required");
  if (!blob) throw new TilewrightError("File", `${source} is missing`);
  return [blob, `${source}`.slice(0, 200)];
}
