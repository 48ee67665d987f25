/**
 * The exact check for a result that is not linear in its inputs. A has low rank, so that the float64 value
 * of every element of C costs O(RANK), whatever B holds.
 */
/** @import { Inputs, Problem } from "./types.js" */
import { activationOf } from "./activations.js";
import { flipped, times, viewOf } from "./check.js";
import { TrialFailure } from "./failure.js";
import { decoded, FORMATS } from "./formats.js";
import { randomStream } from "./inputs.js";

/** None is zero, so every k counts in every element. */
const WEIGHTS = [-2, -1, 1, 2];
/** With four weights, enough for each of 2^24 rows to differ. */
const RANK = 12;
/** A shader's activation is an approximation, good to this share of its argument. */
const ACTIVATION_ERROR = 1e-5;
/** The allowed error is an average, and among millions of elements one is this many times further out. */
const OUTLIER = 6;

/**
 * Each k belongs to one basis row, where it is 1 or -1. A row of op(A) weights them by its number's digits.
 * @param {Problem} problem
 * @param {number} seed
 */
export function lowRankA({ operation: { k: depth } }, seed) {
  const random = randomStream(seed + 3);
  const owners = Uint8Array.from({ length: depth }, (_, k) => (k < RANK ? k : random() * RANK));
  const signs = Int8Array.from(owners, () => (random() < 0.5 ? -1 : 1));
  /** An odd multiplier scrambles the rows and keeps them distinct. @param {number} row @param {number} rank */
  const weight = (row, rank) => WEIGHTS[(Math.imul(row + seed, 0x9e3779b1) >>> (2 * rank)) & 3];
  return {
    weight,
    /** @param {number} rank */
    basis: (rank) => new Float64Array(signs).map((sign, k) => (owners[k] === rank ? sign : 0)),
    /** @param {number} row @param {number} k */
    at: (row, k) => signs[k] * weight(row, owners[k]),
  };
}

/**
 * @param {Problem} problem
 * @param {Inputs} inputs whose op(A) is `a`
 * @param {ReturnType<typeof lowRankA>} a
 * @returns {(output: Float32Array) => void} throws a TrialFailure at a wrong output
 */
export function elementCheck({ operation, tensors, allowed_error }, inputs, a) {
  const { m, n, k, alpha, beta } = operation;
  const b = flipped(viewOf(tensors.b, inputs));
  const products = Array.from({ length: RANK }, (_, rank) => times(b, a.basis(rank)));
  // Sums of whole numbers are exact. Any others may be off in proportion to their column of B.
  const drift = b.data.every(Number.isInteger) ? 0 : OUTLIER * allowed_error * Math.abs(alpha);
  const squares = drift ? times({ ...b, data: b.data.map((x) => x * x) }, new Float64Array(k).fill(1)) : [];
  const meanSquareWeight = WEIGHTS.reduce((sum, weight) => sum + weight ** 2, 0) / WEIGHTS.length;
  const drifts = Float64Array.from(
    { length: n },
    (_, j) => drift * Math.sqrt(meanSquareWeight * (squares[j] ?? 0)),
  );
  const rounding = Math.max(FORMATS[tensors.c.format.name].rounding, ACTIVATION_ERROR);
  const [activation, before] = [activationOf(operation), decoded(tensors.c, inputs)];
  const [expected, slack] = [new Float32Array(m * n), new Float32Array(m * n)];
  for (let row = 0, at = 0; row < m; row++) {
    const weights = products.map((_, rank) => a.weight(row, rank));
    for (let column = 0; column < n; column++, at++) {
      let sum = 0;
      for (let rank = 0; rank < RANK; rank++) sum += weights[rank] * products[rank][column];
      const kept = beta === 0 ? 0 : beta * before[at];
      expected[at] = activation(alpha * sum + kept);
      slack[at] = rounding * (Math.abs(alpha * sum) + Math.abs(kept)) + drifts[column];
    }
  }
  return (output) => {
    const at = expected.findIndex((value, i) => !(Math.abs(output[i] - value) <= slack[i]));
    if (at < 0) return;
    throw new TrialFailure(
      "wrong",
      `C[${Math.floor(at / n)}, ${at % n}] is ${output[at]}, not ${expected[at]}`,
    );
  };
}
