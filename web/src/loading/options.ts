/** One file: a URL or in Node a path, a `File` or other blob, or bytes. */
export type FileSource = string | URL | Blob | ArrayBuffer | ArrayBufferView;

/**
 * A model. Beside one file, it may be a name on the hub such as `Xenova/all-MiniLM-L6-v2`, the URL of a folder
 * such as `./models/minilm/`, or the files that a user chose.
 */
export type Source = FileSource | ArrayLike<File>;

/**
 * How far a task has come. Downloads and uploads count bytes, compiling counts shaders, running counts texts or images,
 * and transcribing counts milliseconds of sound.
 */
export interface Progress {
  task: "downloading" | "uploading" | "compiling" | "running" | "transcribing" | (string & {});
  done: number;
  /** A download's total grows as more files are found. */
  total: number;
}

/** How to get a model's files. */
export interface FetchOptions {
  /** Which file of a folder, or of a model on the hub, has the weights. */
  file?: string;
  /** A branch, tag or commit on the hub, in place of `main`. */
  revision?: string;
  /** Files of external data that are not beside the model, by the names that it has for them. */
  externalData?: Record<string, FileSource> | ArrayLike<File>;
  /** Sent with each request for the model's files. */
  headers?: HeadersInit;
  /** False keeps the files out of the browser's Cache Storage. */
  cache?: boolean;
  /** Aborts the downloads, and so the load. */
  signal?: AbortSignal;
  /** Called during the load, and during later calls that upload, compile or take several batches. */
  onProgress?: (progress: Progress) => void;
}

export interface LoadOptions extends FetchOptions {
  /** "f16" stores both operands of matmuls and convolutions as f16. Results then keep about three digits. */
  precision?: "f32" | "f16";
}

export interface OnnxOptions extends LoadOptions {
  /** The only outputs that a run is to give. What only the others need is not computed. */
  outputs?: readonly string[];
}
