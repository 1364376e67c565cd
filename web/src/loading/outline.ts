// Makes a small ONNX file of a large one, whose weights are external data that lies in the large one.
//
// A protobuf library needs a message whole, which is what this avoids: it steps over the weights unread.

/** A field of fewer bytes is copied as it is. */
const LARGE = 64 << 10;
const WINDOW = 256 << 10;
const DEEPEST = 64;

type Message = "model" | "function" | "graph" | "node" | "attribute" | "tensor";

/** By their numbers, the fields that lead to tensors. */
const FIELDS: Record<Message, Record<number, Message | "data">> = {
  model: { 7: "graph", 25: "function" },
  function: { 7: "node" },
  graph: { 1: "node", 5: "tensor" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 11: "graph" },
  // `float_data`, which is packed, has the same bytes as `raw_data`.
  tensor: { 4: "data", 9: "data" },
};
const [EXTERNAL_DATA, DATA_LOCATION] = [13, 14];

type Part = Uint8Array<ArrayBuffer>;

class Malformed extends Error {}

/** A file that is not well formed comes back as it is, for the crate to say what is wrong with it. */
export async function outline(blob: Blob, location: string): Promise<Blob> {
  try {
    return new Blob([await new Outliner(blob, location).message("model", 0, blob.size, 0)]);
  } catch (error) {
    if (error instanceof Malformed) return blob;
    throw error;
  }
}

class Outliner {
  #window: Part = new Uint8Array();
  #start = 0;

  constructor(
    private readonly blob: Blob,
    private readonly location: string,
  ) {}

  async message(kind: Message, start: number, end: number, depth: number): Promise<Part> {
    const [parts, last]: [Part[], Part[]] = [[], []];
    for (let at = start; at < end; ) {
      const { number, body, length } = fieldAt(await this.#bytes(at, Math.min(at + 20, end)));
      const [from, to, inner] = [at + body, at + body + length, FIELDS[kind][number]];
      if (to > end || depth > DEEPEST || (inner === "data" && last.length > 0)) throw new Malformed();
      if (!inner || length < LARGE) {
        parts.push((await this.#bytes(at, to)).slice());
      } else if (inner === "data") {
        const entries = Object.entries({ location: this.location, offset: from, length });
        last.push(...entries.map(([key, value]) => field(EXTERNAL_DATA, joined([text(1, key), text(2, `${value}`)]))));
        // After any that says otherwise.
        last.push(Uint8Array.of(DATA_LOCATION << 3, 1));
      } else {
        parts.push(field(number, await this.message(inner, from, to, depth + 1)));
      }
      at = to;
    }
    return joined(parts.concat(last));
  }

  async #bytes(from: number, to: number): Promise<Part> {
    if (from < this.#start || to > this.#start + this.#window.length) {
      this.#window = new Uint8Array(await this.blob.slice(from, Math.max(to, from + WINDOW)).arrayBuffer());
      this.#start = from;
    }
    return this.#window.subarray(from - this.#start, to - this.#start);
  }
}

/** The field's number, where its body starts, and the body's length. */
function fieldAt(bytes: Part): { number: number; body: number; length: number } {
  let body = 0;
  const next = () => {
    for (let value = 0, scale = 1; body < bytes.length; scale *= 128) {
      const byte = bytes[body++] as number;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Malformed();
  };
  const key = next();
  // By wire type. A varint is stepped over with the key.
  const lengths: Record<number, () => number> = { 0: () => next() * 0, 1: () => 8, 2: next, 5: () => 4 };
  const length = lengths[key % 8]?.();
  if (length === undefined || key < 8) throw new Malformed();
  return { number: Math.floor(key / 8), body, length };
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function field(number: number, body: Part): Part {
  return joined([Uint8Array.from([...varint(number * 8 + 2), ...varint(body.length)]), body]);
}

function text(number: number, value: string): Part {
  return field(number, new TextEncoder().encode(value));
}

function joined(parts: Part[]): Part {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}
