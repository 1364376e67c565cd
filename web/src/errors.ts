/** What went wrong, for a program to act on. Later releases may add kinds. */
export type ErrorKind =
  | "NoAdapter"
  | "Input"
  | "Graph"
  | "InvalidModel"
  | "Data"
  | "StateSpoiled"
  | "Unsupported"
  | "File"
  | "Download"
  | "Shader"
  | "OverBudget"
  | "OutOfMemory"
  | "DeviceLost"
  | "Device"
  | "Disposed"
  | "Internal"
  | (string & {});

/** Every failure of the package, but for an abort, which gives the signal's own reason. */
export class TilewrightError extends Error {
  override name = "TilewrightError";
  /** For a `"Download"`, the file that did not come. `cause` then says why. */
  readonly url: string | undefined;

  constructor(
    readonly kind: ErrorKind,
    message: string,
    options?: { cause?: unknown; url?: string | URL },
  ) {
    super(message, options);
    this.url = options?.url?.toString();
  }
}

/** @internal */
export function reasonOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** @internal A misspelt option would otherwise be dropped in silence. `names` has spaces between. */
export function refuseUnknown(options: object, names: string): void {
  const known = names.split(" ");
  const unknown = Object.keys(options ?? {}).find((name) => !known.includes(name));
  if (unknown) throw new TilewrightError("Input", `there is no option ${unknown}, only ${known.join(", ")}`);
}
