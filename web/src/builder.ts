// Runs a page's function that builds a graph, and hands each operation to the crate by its name.

import { TilewrightError } from "./errors.js";
import type { AttentionOptions, Graph, InputInfo, Random, SparseLike, Value, WindowOptions } from "./graph.js";
import type { Attempt } from "./model.js";
import type { Runtime } from "./runtime.js";
import { type Data, type DType, encode, type TensorInfo } from "./tensor.js";

/** A value as the crate gives it. */
type Node = Pick<Value, "dtype" | "shape"> & { id: number };
export type Apply = (operation: string, given: unknown[]) => Node[];

/** The constants that the crate has, by their numbers there. */
interface Constants {
  numbers: Record<"dense" | "sparse", Map<object, number>>;
  count: number;
}

function windowed({ stride = 1, dilation = 1, padding = 0, paddingAfter = padding }: WindowOptions = {}): unknown[] {
  return [stride, dilation, padding, paddingAfter];
}
const lastWindowed = (_: Value, first: unknown, window?: WindowOptions) => [first, ...windowed(window)];

function sparseArguments(matrix: SparseLike): unknown[] {
  if (!("columns" in matrix)) return [encode("a sparse matrix", matrix)];
  const list = (what: string, data: Data, dtype: DType) => encode(`a sparse matrix's ${what}`, { data, dtype });
  const rows = "starts" in matrix ? list("starts", matrix.starts, "u32") : list("rows", matrix.rows, "u32");
  const shape = matrix.shape?.length === 2 ? matrix.shape : [matrix.shape ?? null];
  return [
    list("values", matrix.values, "f32"),
    ...shape,
    list("columns", matrix.columns, "u32"),
    rows,
    "starts" in matrix,
  ];
}

/** The methods whose arguments the crate takes in another form. */
const ARGUMENTS: Record<string, (x: Value, ...given: never[]) => unknown[]> = {
  conv: lastWindowed,
  maxPool: lastWindowed,
  averagePool: lastWindowed,
  sumPool: lastWindowed,
  convTranspose: (_, weight: Value, groups: number, window?: WindowOptions) => [weight, groups, ...windowed(window)],
  attention: (_, keys: Value, values: Value, options: AttentionOptions = {}) => {
    const { causal, scale, mask, position, window } = options;
    return [keys, values, causal, scale, mask, position, window];
  },
  slice: (_, axis: number, start: number, end = Number.MAX_SAFE_INTEGER) => [axis, start, end],
  pad: (_, axis: number, before: number, after: number, border = "zeros") => [axis, before, after, border],
  reshape: (x, shape: number[]) => {
    if (!Array.isArray(shape) || shape.filter((size) => size === -1).length !== 1) return [shape];
    const [all, known] = [x.shape, shape].map((sizes) => Math.abs(sizes.reduce((product, size) => product * size, 1)));
    // A size that does not divide is left for the crate to refuse, with both shapes.
    return [shape.map((size) => (size === -1 ? Math.floor((all as number) / (known || 1)) : size))];
  },
};

/** One call of the page's function. */
export class Builder {
  #values = new WeakSet<object>();
  #usedConstants = new Set<number>();
  #apply: Apply | undefined;
  #methods = new Proxy(
    {},
    {
      // Promises and JSON look for these two on any object.
      get: (plain, name, x: Value) =>
        typeof name === "symbol" || name in plain || name === "then" || name === "toJSON"
          ? Reflect.get(plain, name)
          : (...given: never[]) => this.apply(name, x, ...(ARGUMENTS[name]?.(x, ...given) ?? given)),
    },
  );

  constructor(
    private readonly runtime: Runtime<unknown>,
    apply: Apply,
  ) {
    this.#apply = apply;
  }

  /** An operation with several results gives a list. */
  apply(operation: string, ...given: unknown[]): Value {
    const apply = this.#apply;
    const isForeign = (own: unknown) => own instanceof Object && "id" in own && !this.#values.has(own);
    if (!apply || given.some(isForeign)) {
      throw new TilewrightError("Graph", `${operation}: a value is used outside the function call that made it`);
    }
    const results = this.runtime
      .now(() => apply(operation, given))
      .map((node) => Object.setPrototypeOf(node, this.#methods));
    for (const value of results) this.#values.add(value);
    return results.length > 1 ? (results as unknown as Value) : results[0];
  }

  /** Runs `work` while the crate is within an operation, and takes others through `apply`. */
  within(apply: Apply, work: () => void): void {
    const outer = this.#apply;
    this.#apply = apply;
    try {
      work();
    } finally {
      this.#apply = outer;
    }
  }

  /** The stream of that number, or else a trainer's own. */
  random(...stream: number[]): Random {
    const draw = (name: string) => [name, (given: unknown) => this.apply(name, given, ...stream)];
    return Object.fromEntries(["bits", "uniform", "normal", "bernoulli", "categorical"].map(draw));
  }

  graph(constants: Constants): Graph {
    let streams = 0;
    const known = (weight: object, kind: keyof Constants["numbers"], encoded: () => unknown[]) => {
      let number = constants.numbers[kind].get(weight);
      if (number === undefined) {
        number = constants.count++;
        this.apply(kind, number, ...encoded());
        constants.numbers[kind].set(weight, number);
      }
      this.#usedConstants.add(number);
      return number;
    };
    return {
      constant: (tensor) =>
        this.apply(
          "weight",
          known(tensor, "dense", () => [encode("a constant", tensor)]),
        ),
      sparse: (matrix) => {
        const number = known(matrix, "sparse", () => sparseArguments(matrix));
        return { matmul: (x) => this.apply("weight", number, x) };
      },
      random: (seed) => {
        this.apply("random", seed);
        return this.random(streams++);
      },
      taper: (taper, length, { periodic = true } = {}) => this.apply("taper", taper, length, periodic),
      melFilters: (frame, { bands, sampleRate, low = 0, high = sampleRate / 2, htk, normalized = true }) =>
        this.apply("melFilters", frame, bands, sampleRate, low, high, htk, normalized),
      arange: (length) => this.apply("arange", length),
      concat: (axis, values) => this.apply("concat", axis, ...values),
      state: (name, dtype, shape) => this.apply("state", name, dtype, shape),
      assign: (name, value) => void this.apply("assign", name, value),
    };
  }

  /** A constant that is made anew for each shape would otherwise pile up. */
  forgetUnused({ numbers }: Constants): void {
    for (const ofKind of Object.values(numbers)) {
      for (const [weight, number] of ofKind) {
        if (this.#usedConstants.has(number)) continue;
        this.apply("forget", number);
        ofKind.delete(weight);
      }
    }
  }

  close(): void {
    this.#apply = undefined;
  }
}

/** A page's function, as the crate calls it. */
export interface Recipe {
  inputs: TensorInfo[];
  /** They are known once it has been built. */
  outputs: TensorInfo[];
  isFixed: boolean;
  buildOnce(apply: Apply): void;
  attempt: Attempt;
}

export function recipeOf(
  runtime: Runtime<unknown>,
  declared: Record<string, InputInfo>,
  build: (g: Graph, inputs: never, builder: Builder) => Record<string, Value>,
): Recipe {
  const inputs = Object.entries<InputInfo>(declared).map(([name, input]) => {
    if (Array.isArray(input?.shape)) return { name, dtype: input.dtype ?? "f32", shape: input.shape };
    throw new TilewrightError("Graph", `input ${JSON.stringify(name)}: declare it as { dtype, shape }`);
  });
  const isFixed = inputs.every(({ shape }) => shape.every((size) => typeof size === "number"));
  const constants: Constants = { numbers: { dense: new Map(), sparse: new Map() }, count: 0 };
  const [outputs, thrown] = [[] as TensorInfo[], [] as unknown[]];

  const buildOnce = (apply: Apply) => {
    const builder = new Builder(runtime, apply);
    try {
      const values = inputs.map((input) => [
        input.name,
        checked(input, builder.apply("input", input.name, input.dtype, input.shape)),
      ]);
      const built = build(builder.graph(constants), Object.fromEntries(values) as never, builder);
      if (!built || Object.getPrototypeOf(built) !== Object.prototype) {
        throw new TilewrightError(
          "Graph",
          "the function must return an object of outputs, such as { y }, and cannot be async",
        );
      }
      const described = Object.entries<Value>(built).map(([name, value]) => {
        builder.apply("output", name, value);
        return { name, dtype: value.dtype, shape: isFixed ? value.shape : value.shape.map(() => null) };
      });
      outputs.splice(0, outputs.length, ...described);
      builder.forgetUnused(constants);
    } catch (error) {
      thrown.push(error);
      throw error;
    } finally {
      builder.close();
    }
  };
  // The page gets back what its function threw, with its own stack.
  const attempt = <T>(work: () => Promise<T>) =>
    work().catch((error) => Promise.reject(thrown.length ? thrown.pop() : error));
  return { inputs, outputs, isFixed, buildOnce, attempt };
}

function checked({ name, shape }: InputInfo & { name: string }, value: Value): Value {
  const fits = (size: unknown, axis: number) => typeof size !== "number" || size === value.shape[axis];
  // A trainer's evaluation may leave one out.
  if (!value || (shape.length === value.shape.length && shape.every(fits))) return value;
  const [wanted, given] = [shape, value.shape].map((sizes) => sizes.map((size) => size ?? "?").join(", "));
  throw new TilewrightError("Input", `input ${JSON.stringify(name)}: expected [${wanted}], but got [${given}]`);
}
