// Runs a family of the crate's table of cases, which is built to wasm: see `src/tests/browser.rs`.

export async function checkFamily(table, family, briefly, inFirefox = false) {
  // The package asks for subgroups, which wgpu does not.
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function (wanted) {
    const subgroups = this.features.has("subgroups") ? ["subgroups"] : [];
    return requestDevice.call(this, { ...wanted, requiredFeatures: [...wanted.requiredFeatures, ...subgroups] });
  };
  const outcomes = [];
  const features = await table.check(family, briefly, inFirefox, (_, failure) => outcomes.push(failure));
  return { count: outcomes.length, failures: outcomes.filter(Boolean), features };
}
