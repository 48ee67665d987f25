/**
 * Checks every element of a product in O(N^2), by comparing C * x with A * (B * x) in float64.
 * Each check does the reference's half of that work once, and can then judge any number of outputs.
 */
/** @import { Inputs, Problem } from "./types.js" */
/** @import { View } from "./views.js" */
import { activationOf } from "./activations.js";
import { TrialFailure } from "./failure.js";
import { FORMATS } from "./formats.js";
import { randomStream } from "./inputs.js";
import { addendsOf, biasRows, flipped, likeC, times, viewOf } from "./views.js";
import { whereWrong } from "./where.js";

/** Weights up to 2^16 keep the weighted sums exact in float64 at every allowed size. */
const LARGEST_WEIGHT = 2 ** 16;
/** The error's norm is estimated from this many projected values, which makes it good to about 2%. */
const PROJECTED_VALUES = 2048;
/** Stands for a sum that cannot be right. Unlike NaN, it can be masked out of a projection. */
const NOT_WHOLE = 0.5;

/**
 * By default it projects along C's shorter side, which leaves the most values to compare.
 * @param {Problem} problem
 * @param {Inputs} inputs
 */
function projection(problem, inputs, tall = problem.operation.m >= problem.operation.n) {
  const { tensors } = problem;
  const [a, b] = [viewOf(problem, tensors.a, inputs), viewOf(problem, tensors.b, inputs)];
  const [left, right] = tall ? [a, b] : [flipped(b), flipped(a)];
  const short = right.columns;
  return {
    long: left.rows,
    short,
    /** One for each matrix of the batch. @param {(line: number) => number} weight */
    vector: (weight) => Float64Array.from({ length: a.matrices * short }, (_, i) => weight(i % short)),
    /** @param {Float64Array} x */
    ofProduct: (x) => times(left, times(right, x)),
    /** @param {View} c @param {Float64Array} x */
    ofC: (c, x) => times(tall ? c : flipped(c), x),
  };
}

/**
 * Undoes alpha, beta and the bias, to recover the whole-number sums that C must have been made from.
 * @param {Problem} problem
 * @param {ReturnType<typeof addendsOf>} addends
 * @param {Float32Array} after
 */
function wholeSums({ operation: { alpha, beta }, tensors }, addends, after) {
  const rounding = alpha === 1 && Number.isInteger(beta) ? 0 : FORMATS[tensors.c.format.name].rounding;
  const sums = new Float32Array(after.length);
  for (let i = 0; i < after.length; i++) {
    const kept = addends.kept(i);
    const bias = addends.bias(i);
    const scaled = after[i] - kept - bias;
    const sum = alpha === 0 ? 0 : Math.floor(scaled / alpha + 0.5);
    const slack = rounding * (Math.abs(alpha * sum) + Math.abs(kept) + Math.abs(bias));
    sums[i] = Math.abs(scaled - alpha * sum) <= slack && Math.abs(sum) < 2 ** 24 ? sum : NOT_WHOLE;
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
  const { alpha, beta, m, n } = problem.operation;
  /** Flags the rows, or columns, that are wrong within their first `limit` elements. @param {boolean} tall */
  function lineTest(tall, limit = Number.POSITIVE_INFINITY) {
    const project = projection(problem, inputs, tall);
    const random = randomStream(seed + 1);
    const x = project.vector((line) => Math.ceil((1 - random()) * LARGEST_WEIGHT) * Number(line < limit));
    const expected = alpha === 0 ? null : project.ofProduct(x);
    return (/** @type {Float32Array} */ sums) =>
      Array.from(project.ofC(likeC(problem, sums), x), (value, i) => value !== (expected?.[i] ?? 0));
  }
  const wrongLines = lineTest(m >= n);
  const addends = addendsOf(problem, inputs);
  const plain = alpha === 1 && beta === 0 && !problem.tensors.bias;
  return (output) => {
    if (plain && !wrongLines(output).includes(true)) return;
    const sums = wholeSums(problem, addends, output);
    if (!sums.includes(NOT_WHOLE) && !wrongLines(sums).includes(true)) return;
    const faults = {
      rows: (/** @type {number} */ limit) => lineTest(true, limit)(sums),
      columns: () => lineTest(false)(sums),
    };
    throw new TrialFailure("wrong", whereWrong(problem, faults, output.includes(Number.NaN)));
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
  const { operation, tensors } = problem;
  const { alpha, beta, m, n } = operation;
  const along = projection(problem, inputs);
  const count = Math.min(along.short, Math.ceil(PROJECTED_VALUES / along.long / tensors.c.matrices));
  const random = randomStream(seed + 2);
  /** @param {typeof along} project @param {number} picked */
  const picking = (project, picked) => ({ project, x: project.vector((line) => Number(line === picked)) });
  const mixed = problem.linear && count < along.short;
  const sample = Array.from({ length: count }, (_, index) => {
    if (!mixed) return picking(along, Math.floor(((index + random()) * along.short) / count));
    return { project: along, x: along.vector(() => (random() < 0.5 ? -1 : 1) / Math.sqrt(count)) };
  });
  if (!mixed && count < along.short) {
    sample.push(picking(projection(problem, inputs, m < n), Math.floor(random() * along.long)));
  }

  const activation = activationOf(operation);
  const references = sample.map(({ project: { ofC, ofProduct }, x }) => {
    const kept = beta === 0 ? null : ofC(viewOf(problem, tensors.c, inputs), x);
    const bias = tensors.bias && ofC(biasRows(problem, inputs), x);
    const y = ofProduct(x).map((sum, i) =>
      activation(alpha * sum + beta * (kept?.[i] ?? 0) + (bias?.[i] ?? 0)),
    );
    return { ofC, x, y };
  });
  const compared = references.reduce((total, { y }) => total + y.length, 0);
  const covered = mixed ? 1 : compared / (tensors.c.matrices * m * n);
  // The norm that such a product has on average, so that a small one that happens to cancel is not failed.
  const scale = Math.max(norm(references.map(({ y }) => y)), problem.typical_norm * Math.sqrt(covered));
  return (output) =>
    norm(references.map(({ ofC, x, y }) => ofC(likeC(problem, output), x).map((v, i) => v - y[i]))) / scale;
}

/** @param {Float64Array[]} vectors */
const norm = (vectors) =>
  Math.sqrt(vectors.reduce((total, y) => y.reduce((sum, v) => sum + v ** 2, total), 0));
