/**
 * Checks every element of a product in O(N^2), by comparing C * x with A * (B * x) in float64.
 * Each check does the reference's half of that work once, and can then judge any number of outputs.
 */
/** @import { Inputs, Problem, Tensor } from "./types.js" */
import { activationOf } from "./activations.js";
import { TrialFailure } from "./failure.js";
import { decoded, FORMATS } from "./formats.js";
import { randomStream } from "./inputs.js";

/** Weights up to 2^16 keep the weighted sums exact in float64 at every allowed size. */
const LARGEST_WEIGHT = 2 ** 16;
/** The error's norm is estimated from this many projected values, which makes it good to about 2%. */
const PROJECTED_VALUES = 2048;

/**
 * @typedef {{ data: Float32Array, rows: number, columns: number, transposed: boolean }} View
 *   `rows` by `columns`; when transposed, `data` holds it column by column.
 */

/** @param {View} view @returns {View} */
export const flipped = (view) => ({
  ...view,
  rows: view.columns,
  columns: view.rows,
  transposed: !view.transposed,
});

/** A tensor as the product takes it. @param {Tensor} tensor @param {Inputs} inputs @returns {View} */
export function viewOf(tensor, inputs) {
  const stored = {
    data: decoded(tensor, inputs),
    rows: tensor.rows,
    columns: tensor.columns,
    transposed: false,
  };
  return tensor.transposed ? flipped(stored) : stored;
}

/** @param {View} view @param {Float64Array} x */
export function times({ data, rows, columns, transposed }, x) {
  const y = new Float64Array(rows);
  if (transposed) {
    for (let column = 0, at = 0; column < columns; column++) {
      const weight = x[column];
      for (let row = 0; row < rows; row++) y[row] += data[at++] * weight;
    }
    return y;
  }
  for (let row = 0, at = 0; row < rows; row++) {
    let sum = 0;
    for (let column = 0; column < columns; column++) sum += data[at++] * x[column];
    y[row] = sum;
  }
  return y;
}

/**
 * By default it projects along C's shorter side, which leaves the most values to compare.
 * @param {Problem} problem
 * @param {Inputs} inputs
 */
function projection({ operation, tensors }, inputs, tall = operation.m >= operation.n) {
  const [a, b] = [viewOf(tensors.a, inputs), viewOf(tensors.b, inputs)];
  const [left, right] = tall ? [a, b] : [flipped(b), flipped(a)];
  const [long, short] = [left.rows, right.columns];
  return {
    long,
    short,
    line: tall ? "row" : "column",
    /** @param {Float64Array} x */
    ofProduct: (x) => times(left, times(right, x)),
    /** @param {Float32Array} data @param {Float64Array} x */
    ofC: (data, x) => times({ data, rows: long, columns: short, transposed: !tall }, x),
  };
}

/**
 * Undoes alpha and beta, to recover the whole-number sums that C must have been made from.
 * @param {Problem} problem
 * @param {Float32Array} before
 * @param {Float32Array} after
 */
function wholeSums({ operation: { alpha, beta, n }, tensors }, before, after) {
  const rounding = alpha === 1 && Number.isInteger(beta) ? 0 : FORMATS[tensors.c.format.name].rounding;
  const sums = new Float32Array(after.length);
  for (let i = 0; i < after.length; i++) {
    const kept = beta === 0 ? 0 : beta * before[i];
    const sum = alpha === 0 ? 0 : Math.floor((after[i] - kept) / alpha + 0.5);
    const slack = rounding * (Math.abs(alpha * sum) + Math.abs(kept));
    if (!(Math.abs(after[i] - kept - alpha * sum) <= slack)) {
      const place = `C[${Math.floor(i / n)}, ${i % n}]`;
      throw new TrialFailure("wrong", `${place} is ${after[i]}, which whole-number inputs cannot give`);
    }
    sums[i] = sum;
  }
  return sums;
}

/**
 * Freivalds' test. No weight is zero, so one wrong element is always caught.
 * @param {Problem} problem
 * @param {Inputs} inputs from `exactInputs`
 * @param {number} seed
 * @returns {(output: Float32Array) => void} throws a TrialFailure at a wrong output
 */
export function exactCheck(problem, inputs, seed) {
  const { alpha, beta } = problem.operation;
  const project = projection(problem, inputs);
  const random = randomStream(seed + 1);
  const weights = Float64Array.from({ length: project.short }, () =>
    Math.ceil((1 - random()) * LARGEST_WEIGHT),
  );
  const expected = alpha === 0 ? new Float64Array(project.long) : project.ofProduct(weights);
  const before = alpha === 1 && beta === 0 ? null : decoded(problem.tensors.c, inputs);
  return (output) => {
    const found = project.ofC(before ? wholeSums(problem, before, output) : output, weights);
    const line = found.findIndex((value, i) => value !== expected[i]);
    if (line < 0) return;
    const fault = Number.isNaN(found[line]) ? "holds NaN or was never written" : "fails the exact check";
    throw new TrialFailure("wrong", `${project.line} ${line} of C ${fault}`);
  };
}

/**
 * Measures the error on the vectors x of a sample. For a linear result, their outer products sum to the
 * identity: exactly for a small C, and on average for a large one. An activation cannot be projected,
 * so there each picks out one whole row or column.
 * @param {Problem} problem
 * @param {Inputs} inputs from `floatInputs`
 * @param {number} seed
 * @returns {(output: Float32Array) => number} the relative error in the Frobenius norm; NaN if C holds one
 */
export function accuracyCheck(problem, inputs, seed) {
  const { alpha, beta, m, n } = problem.operation;
  const along = projection(problem, inputs);
  const count = Math.min(along.short, Math.ceil(PROJECTED_VALUES / along.long));
  const random = randomStream(seed + 2);
  /** @param {typeof along} project @param {number} line */
  const picking = (project, line) => ({
    project,
    x: new Float64Array(project.short).fill(1, line, line + 1),
  });
  const mixed = problem.linear && count < along.short;
  const sample = Array.from({ length: count }, (_, index) => {
    if (!mixed) return picking(along, Math.floor(((index + random()) * along.short) / count));
    const x = Float64Array.from({ length: along.short }, () => (random() < 0.5 ? -1 : 1) / Math.sqrt(count));
    return { project: along, x };
  });
  if (!mixed && count < along.short) {
    sample.push(picking(projection(problem, inputs, m < n), Math.floor(random() * along.long)));
  }

  const activation = activationOf(problem.operation);
  const before = beta === 0 ? null : decoded(problem.tensors.c, inputs);
  const references = sample.map(({ project: { ofC, ofProduct }, x }) => {
    const kept = before && ofC(before, x);
    return { ofC, x, y: ofProduct(x).map((sum, i) => activation(alpha * sum + (kept ? beta * kept[i] : 0))) };
  });
  const covered = mixed ? 1 : references.reduce((total, { y }) => total + y.length, 0) / (m * n);
  // The norm that such a product has on average, so that a small one that happens to cancel is not failed.
  const scale = Math.max(norm(references.map(({ y }) => y)), problem.typical_norm * Math.sqrt(covered));
  return (output) => norm(references.map(({ ofC, x, y }) => ofC(output, x).map((v, i) => v - y[i]))) / scale;
}

/** @param {Float64Array[]} vectors */
const norm = (vectors) =>
  Math.sqrt(vectors.reduce((total, y) => y.reduce((sum, v) => sum + v ** 2, total), 0));
