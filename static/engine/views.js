/** Tensors as a product takes them, and their float64 products with vectors. */
/** @import { Inputs, Problem, Tensor } from "./types.js" */
import { decoded, rowsOf, valuesOf } from "./formats.js";

/** A tensor is decoded about this many values at a time, since whole it may not fit in memory. */
const STRIP = 2 ** 16;

/**
 * @typedef {object} View `matrices` of `rows` by `columns`.
 * @property {number} matrices
 * @property {number} rows
 * @property {number} columns
 * @property {boolean} transposed whether it is stored column by column
 * @property {() => Iterable<Float32Array>} strips all its values as stored, whole rows or columns at a time
 */

/** @param {View} view @returns {View} */
export const flipped = (view) => ({
  ...view,
  rows: view.columns,
  columns: view.rows,
  transposed: !view.transposed,
});

/** @param {Problem} problem @param {Tensor} tensor @param {Inputs} inputs @returns {View} */
export function viewOf(problem, tensor, inputs) {
  const { matrices, rows, columns } = tensor;
  const [each, all] = [Math.ceil(STRIP / columns), rowsOf(tensor)];
  function* strips() {
    for (let first = 0; first < all; first += each) {
      yield valuesOf(problem, tensor, inputs, first, Math.min(each, all - first));
    }
  }
  const stored = { matrices, rows, columns, transposed: false, strips };
  return tensor.transposed ? flipped(stored) : stored;
}

/** Values in the shape of C. @param {Problem} problem @param {Float32Array} data @returns {View} */
export function likeC({ tensors: { c } }, data) {
  return { matrices: c.matrices, rows: c.rows, columns: c.columns, transposed: false, strips: () => [data] };
}

/** The bias in every row of C. @param {Problem} problem @param {Inputs} inputs @returns {View} */
export function biasRows(problem, inputs) {
  const bias = decoded(problem.tensors.bias, inputs);
  function* strips() {
    for (let row = rowsOf(problem.tensors.c); row > 0; row--) yield bias;
  }
  return { ...likeC(problem, bias), strips };
}

/**
 * Visits each stored row or column, which begins at `data[at]`.
 * @param {View} view
 * @param {(data: Float32Array, at: number, matrix: number, line: number) => void} visit
 */
export function eachLine({ rows, columns, transposed, strips }, visit) {
  const [lines, length] = transposed ? [columns, rows] : [rows, columns];
  let index = 0;
  for (const data of strips()) {
    for (let at = 0; at < data.length; at += length, index++) {
      visit(data, at, Math.floor(index / lines), index % lines);
    }
  }
}

/** @param {Float32Array} data @param {number} at @param {Float64Array} x @param {number} from @param {number} count */
function dot(data, at, x, from, count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += data[at + i] * x[from + i];
  return sum;
}

/**
 * @param {Float64Array} y
 * @param {number} to
 * @param {Float32Array} data
 * @param {number} at
 * @param {number} count
 * @param {number} weight
 */
function addScaled(y, to, data, at, count, weight) {
  for (let i = 0; i < count; i++) y[to + i] += data[at + i] * weight;
}

/** Each matrix times its own vector. The vectors lie end to end. @param {View} view @param {Float64Array} x */
export function times(view, x) {
  const { matrices, rows, columns, transposed } = view;
  const y = new Float64Array(matrices * rows);
  eachLine(view, (data, at, matrix, line) => {
    if (transposed) addScaled(y, matrix * rows, data, at, rows, x[matrix * columns + line]);
    else y[matrix * rows + line] = dot(data, at, x, matrix * columns, columns);
  });
  return y;
}

/**
 * What each element of C has added to its product, apart, since their sizes bound its rounding.
 * @param {Problem} problem
 * @param {Inputs} inputs
 */
export function addendsOf({ operation: { beta, n }, tensors }, inputs) {
  const before = beta === 0 ? null : decoded(tensors.c, inputs);
  const bias = tensors.bias && decoded(tensors.bias, inputs);
  return {
    /** @param {number} at */
    kept: (at) => (before ? beta * before[at] : 0),
    /** @param {number} at */
    bias: (at) => (bias ? bias[at % n] : 0),
  };
}
