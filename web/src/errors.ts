/** What went wrong, for a program to act on. Later releases may add kinds. */
export type ErrorKind =
  | "NoAdapter"
  | "Input"
  | "Graph"
  | "InvalidModel"
  | "Data"
  | "Unsupported"
  | "File"
  | "Download"
  | "OutOfMemory"
  | "DeviceLost"
  | "Device"
  | "Disposed"
  | "Internal"
  | (string & {});

/** Every failure of the package, but for an abort, which gives the signal's own reason. */
export class TilewrightError extends Error {
  override name = "TilewrightError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** @internal */
export function reasonOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
