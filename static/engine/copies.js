/** A model's weights do not fit in any cache, so copies of quantised weights take turns while they are timed. */
/** @import { Problem } from "./types.js" */

/** More than the last cache of any GPU. */
const PAST_ANY_CACHE_BYTES = 2 ** 28;
const MOST_COPIES = 256;
/** A software renderer is bound by its arithmetic, and its memory is the computer's. */
const SOFTWARE_COPIES = 2;
/** Both sets of inputs are held on the GPU and in the page. */
const TIMES_HELD = 4;

/** @param {Problem} problem */
export const weightsOf = ({ tensors, rotated }) => rotated.map((name) => tensors[name]);

/**
 * How many copies to ask for, the first included.
 * @param {Problem} problem
 * @param {{ software?: boolean, memory_budget?: number | null }} device
 */
export function copiesWanted(problem, { software, memory_budget }) {
  const [all, weights] = [Object.values(problem.tensors), weightsOf(problem)].map((tensors) =>
    tensors.reduce((total, { bytes }) => total + bytes, 0),
  );
  if (!weights) return 1;
  const room = Math.max(0, (memory_budget ?? Number.POSITIVE_INFINITY) - TIMES_HELD * all);
  const most = software ? SOFTWARE_COPIES : MOST_COPIES;
  return Math.min(most, Math.ceil(PAST_ANY_CACHE_BYTES / weights), 1 + Math.floor(room / weights));
}
