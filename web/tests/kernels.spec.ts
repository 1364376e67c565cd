// The crate's table of cases, built to wasm: see `src/tests/browser.rs`.

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect } from "@playwright/test";
import { ROOT, test } from "./setup.js";

const table = await import(pathToFileURL(`${ROOT}/table/table.js`).href);
table.initSync({ module: readFileSync(`${ROOT}/table/table_bg.wasm`) });

const briefly = Number(process.env.TILEWRIGHT_ONE_IN ?? 1) > 1;

for (const [family, name] of table.families().entries()) {
  test(`the cases of ${name} agree with the reference`, async ({ page }) => {
    const { count, failures, features } = await page.evaluate(
      async ([family, briefly]) => {
        // The package asks for subgroups, which wgpu does not.
        const { requestDevice } = GPUAdapter.prototype;
        GPUAdapter.prototype.requestDevice = function (wanted) {
          return requestDevice.call(this, { ...wanted, requiredFeatures: [...wanted.requiredFeatures, "subgroups"] });
        };
        const table = await import("/table/table.js");
        await table.default();
        const outcomes = [];
        const features = await table.check(family, briefly, (_, failure) => outcomes.push(failure));
        return { count: outcomes.length, failures: outcomes.filter(Boolean), features };
      },
      [family, briefly],
    );
    expect(failures).toEqual([]);
    expect(count).toBeGreaterThan(0);
    expect(features).toContain("subgroups");
  });
}
