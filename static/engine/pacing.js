/** Keeps every submit short, because a long one can hang the GPU: start small, predict, then split or skip. */
/** @import { Batch, Job } from "./types.js" */
import { TrialFailure } from "./failure.js";

export const LONGEST_SUBMIT_MS = 250;
/** What a submit aims for, which leaves room for a prediction to be wrong by half. */
export const PLANNED_SUBMIT_MS = 100;
/** About 50 ms on the slowest software renderer. */
const SAFE_FLOPS = 2 ** 23;
const FASTEST_GROWTH = 16;

/** @param {number} ms */
const spoken = (ms) => (ms < 1000 ? `${ms.toPrecision(3)} ms` : `${(ms / 1000).toPrecision(3)} s`);

/**
 * How many of a batch's products go in each submit.
 * @param {Batch} batch
 * @param {number} longestMs
 */
export function submitSizes({ repeats, productMs }, longestMs, most = repeats) {
  const each = Math.max(1, Math.min(most, Math.floor(longestMs / productMs)));
  return Array.from({ length: Math.ceil(repeats / each) }, (_, submit) =>
    Math.min(each, repeats - submit * each),
  );
}

/**
 * Runs growing shares of one product until its whole time is known or safely predicted.
 * @param {Job} job with inputs loaded
 * @param {{ flops: number }} problem
 * @param {{ idleMs: number, stepMs?: number, slowestMs: number }} limits
 * @returns {Promise<number>} roughly the time of one product
 */
export async function pace(job, { flops }, { idleMs, stepMs = 0, slowestMs }) {
  const { divisible } = job;
  const units = divisible?.units ?? 1;
  /** @param {number} count */
  const timeOf = async (count) => {
    const { wallMs } = await (divisible?.runShare(count / units) ?? job.run({ repeats: 1, productMs: 0 }));
    return wallMs;
  };
  // The wait for completion can hide work as long as itself, and so can a step of the clock.
  const likely = () => Math.max(wallMs - idleMs, 0);
  const atMost = () => wallMs + stepMs;
  /** One stall must not condemn a kernel. */
  const timeAgain = async () => {
    wallMs = Math.min(wallMs, await timeOf(count));
  };

  let count = Math.min(units, Math.ceil((units * SAFE_FLOPS) / flops));
  await timeOf(count); // Drivers finish compiling in the first submit.
  let wallMs = await timeOf(count);
  while (count < units) {
    // A single step of the clock may have fallen inside a very short submit.
    if (wallMs > 0 && wallMs < 1.5 * stepMs) await timeAgain();
    if (likely() >= PLANNED_SUBMIT_MS / 2) break;
    const safe = Math.max(2, (0.95 * LONGEST_SUBMIT_MS) / atMost());
    const growth = Math.min(FASTEST_GROWTH, (1.5 * PLANNED_SUBMIT_MS) / likely(), safe);
    count = Math.min(units, Math.floor(count * growth));
    wallMs = await timeOf(count);
  }
  if ((likely() * units) / count > Math.min(slowestMs, LONGEST_SUBMIT_MS)) await timeAgain();

  const productMs = (likely() * units) / count;
  if (productMs > slowestMs && likely() > Math.max(PLANNED_SUBMIT_MS / 4, 1.5 * stepMs)) {
    const reason = `skipped: one product would take about ${spoken(productMs)}, over the ${spoken(slowestMs)} allowed`;
    throw new TrialFailure("timeout", reason);
  }
  const longestMs = (atMost() * units) / count;
  // Where the clock cannot tell a product from no work at all, cutting it up would only slow it.
  if (longestMs > LONGEST_SUBMIT_MS && productMs > PLANNED_SUBMIT_MS) {
    await divisible?.split(Math.ceil(longestMs / PLANNED_SUBMIT_MS));
  }
  return productMs;
}
