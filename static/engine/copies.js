/** How many of a problem's copies of its weights a device has room for. */
/** @import { Problem } from "./types.js" */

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
  return Math.min(problem.copies, software ? SOFTWARE_COPIES : Infinity, 1 + Math.floor(room / weights));
}
