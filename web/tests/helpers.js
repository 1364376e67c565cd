// For the tests' side in the page.

export const fetched = async (path) => (await fetch(path)).json();
export const asFile = async (path) => new File([await (await fetch(path)).blob()], path.split("/").pop());

/** The error of the model's output for the fixture of this name, over the output's size. */
export async function errorOf(model, name) {
  const { x, y } = await fetched(`/models/${name}.json`);
  const { data } = (await model.run({ x })).y;
  return data.length === y.length ? Math.hypot(...y.map((own, at) => own - data[at])) / Math.hypot(...y) : Infinity;
}

export async function failureOf(work) {
  try {
    await work();
    return "no failure";
  } catch (error) {
    return `${error instanceof Error ? (error.kind ?? error.name) : "not an Error"}: ${error.message}`;
  }
}

/** The largest memory of any wasm module that is started after this. */
export function watchMemory() {
  const [{ instantiate }, memories] = [WebAssembly, []];
  WebAssembly.instantiate = async (...given) => {
    const instance = await instantiate(...given);
    memories.push(instance.exports.memory);
    return instance;
  };
  return () => memories.map(({ buffer }) => buffer.byteLength).reduce((a, b) => Math.max(a, b));
}
