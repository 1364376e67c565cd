import { expectRight, FAMILIES } from "./families.js";
import { BRIEFLY, test } from "./setup.js";

for (const { number, title, details } of FAMILIES) {
  test(title, details, async ({ page, inFirefox }) => {
    const outcome = await page.evaluate(
      async ([family, briefly, inFirefox]) => {
        const table = await import("/table/table.js");
        await table.default();
        return (await import("/tests/table.js")).checkFamily(table, family, briefly, inFirefox);
      },
      [number, BRIEFLY, inFirefox],
    );
    expectRight(outcome, inFirefox ? ["f16"] : ["subgroups"]);
  });
}
