// The families of the crate's table of cases, for the tests' side outside the page.

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect } from "@playwright/test";
import { ROOT } from "./setup.js";

const table = await import(pathToFileURL(`${ROOT}/table/table.js`).href);
table.initSync({ module: readFileSync(`${ROOT}/table/table_bg.wasm`) });

/** The other browsers are there for f16, so its families are their sample. */
export const FAMILIES = table.families().map((name: string, number: number) => ({
  number,
  title: `the cases of ${name} agree with the reference`,
  details: { tag: name.endsWith("f16") ? "@everywhere" : [] },
}));

export function expectRight({ count, failures, features }, needed: string[]) {
  expect(failures).toEqual([]);
  expect(count).toBeGreaterThan(0);
  expect(features).toEqual(expect.arrayContaining(needed));
}
