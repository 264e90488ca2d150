// Repeats work while somebody can see it.

const INTERVAL_MS = 1500;
const REST_FACTOR = 8; // Slow work is repeated less often, so that a page never keeps its server busy.

/** Calls `work` again and again until it returns false. It waits while the page is out of sight. */
export async function poll(work) {
  let took = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(INTERVAL_MS, REST_FACTOR * took), 15000)));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    const began = performance.now();
    if ((await work()) === false) return;
    took = performance.now() - began;
  }
}
