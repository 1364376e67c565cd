import { reasonOf, TilewrightError } from "../errors.js";
import type { ImageSource } from "../interop.js";
import { isFileSource, readMedia } from "../loading/media.js";
import type { FileSource } from "../loading/options.js";

/** As in an `ImageData`: four bytes for each, row by row from the top. */
export interface Pixels {
  width: number;
  height: number;
  data: Uint8Array | Uint8ClampedArray;
}

/** An image's file or URL, anything that a page can draw, or pixels. Node takes only those. */
export type Picture = FileSource | ImageSource | Pixels;

/** @internal The browser decodes it, and turns it as its EXIF data says. */
export async function pixelsOf(picture: Picture, signal: AbortSignal | undefined): Promise<Pixels> {
  const { data, width, height } = (picture ?? {}) as Pixels;
  if (data instanceof Uint8Array || data instanceof Uint8ClampedArray) return { data, width, height };
  if (typeof createImageBitmap === "undefined") {
    throw new TilewrightError("Input", "only a browser decodes images. Give { width, height, data }, in RGBA");
  }
  const [source, name] = isFileSource(picture) ? await readMedia(picture, signal) : [picture, "the image"];
  // The models were trained on the stored numbers, whatever profile a file has.
  const bitmap = await createImageBitmap(source as ImageSource, { colorSpaceConversion: "none" }).catch((cause) => {
    throw new TilewrightError("Input", `${name}: ${reasonOf(cause)}`, { cause });
  });
  try {
    const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d", { willReadFrequently: true });
    if (!context) throw new Error("it is too large for a canvas");
    context.drawImage(bitmap, 0, 0);
    return context.getImageData(0, 0, bitmap.width, bitmap.height);
  } catch (cause) {
    throw new TilewrightError("Input", `${name}: ${reasonOf(cause)}`, { cause });
  } finally {
    bitmap.close();
  }
}
