import * as native from "#text";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import { type CallOptions, type Label, type Loaded, openJob } from "../jobs.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { encoderJob, textsOf } from "./encoder.js";
import { stringOf } from "./module.js";

/** Some whole words of a text, which `slice(start, end)` gives. */
export interface Entity extends Label {
  text: string;
  start: number;
  end: number;
}

/** A cross-encoder, which reads a query together with each document. */
export class Reranker extends Handle {
  #own: Loaded<native.Reranker>;

  private constructor(own: Loaded<native.Reranker>) {
    super("reranker", own.free);
    this.#own = own;
  }

  static async load(gpu: Gpu, source: Source, options: LoadOptions = {}): Promise<Reranker> {
    return new Reranker(await openJob(encoderJob(native.Reranker.open), gpu, source, options));
  }

  /** A logit for each document, in their order. The higher, the better it answers. */
  async rerank(query: string, documents: readonly string[], { signal }: CallOptions = {}): Promise<number[]> {
    const [asked, all] = [stringOf("a query", query), textsOf(documents)];
    return JSON.parse(await this.queue(() => this.#own.call((own, cancel) => own.rerank(asked, all, cancel), signal)));
  }
}

/** Gives a whole text a label, such as its sentiment. */
export class TextClassifier extends Handle {
  #own: Loaded<native.TextClassifier>;

  private constructor(own: Loaded<native.TextClassifier>) {
    super("classifier", own.free);
    this.#own = own;
  }

  static async load(gpu: Gpu, source: Source, options: LoadOptions = {}): Promise<TextClassifier> {
    return new TextClassifier(await openJob(encoderJob(native.TextClassifier.open), gpu, source, options));
  }

  /** All labels for each text, the best first. */
  async classify(texts: string | readonly string[], { signal }: CallOptions = {}): Promise<Label[][]> {
    const all = textsOf(texts);
    return JSON.parse(await this.queue(() => this.#own.call((own, cancel) => own.classify(all, cancel), signal)));
  }
}

/** Finds the names of people, places and the like. */
export class EntityFinder extends Handle {
  #own: Loaded<native.EntityFinder>;

  private constructor(own: Loaded<native.EntityFinder>) {
    super("entity finder", own.free);
    this.#own = own;
  }

  static async load(gpu: Gpu, source: Source, options: LoadOptions = {}): Promise<EntityFinder> {
    return new EntityFinder(await openJob(encoderJob(native.EntityFinder.open), gpu, source, options));
  }

  /** Those of each text, in their order. */
  async find(texts: string | readonly string[], { signal }: CallOptions = {}): Promise<Entity[][]> {
    const all = textsOf(texts);
    return JSON.parse(await this.queue(() => this.#own.call((own, cancel) => own.find(all, cancel), signal)));
  }
}
