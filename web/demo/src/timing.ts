/** What `work` gives, and the milliseconds that it took. */
export async function timed<T>(work: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  return [await work(), performance.now() - start];
}

/** The median milliseconds of `work`, over half a second and at least three times. */
export async function medianTime(work: () => Promise<unknown>): Promise<number> {
  const [times, end] = [[] as number[], performance.now() + 500];
  while (times.length < 3 || performance.now() < end) times.push((await timed(work))[1]);
  return times.sort((a, b) => a - b)[times.length >> 1] as number;
}
