import * as native from "#text";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { type Loaded, openEncoder, textsOf } from "./encoder.js";
import { stringOf } from "./module.js";

export interface Label {
  label: string;
  score: number;
}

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
    return new Reranker(await openEncoder(native.Reranker.open, gpu, source, options));
  }

  /** A logit for each document, in their order. The higher, the better it answers. */
  async rerank(query: string, documents: readonly string[]): Promise<number[]> {
    const [asked, all] = [stringOf("a query", query), textsOf(documents)];
    return JSON.parse(await this.queue(() => this.#own.call((own) => own.rerank(asked, all))));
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
    return new TextClassifier(await openEncoder(native.TextClassifier.open, gpu, source, options));
  }

  /** All labels for each text, the best first. */
  async classify(texts: string | readonly string[]): Promise<Label[][]> {
    const all = textsOf(texts);
    return JSON.parse(await this.queue(() => this.#own.call((own) => own.classify(all))));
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
    return new EntityFinder(await openEncoder(native.EntityFinder.open, gpu, source, options));
  }

  /** Those of each text, in their order. */
  async find(texts: string | readonly string[]): Promise<Entity[][]> {
    const all = textsOf(texts);
    return JSON.parse(await this.queue(() => this.#own.call((own) => own.find(all))));
  }
}
