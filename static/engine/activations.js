/** @import { Operation } from "./types.js" */

/** Past this, erf is 1 in float64. */
const ERF_SATURATES = 6;

/** By a series whose terms all have one sign, so that nothing cancels. @param {number} x */
function erf(x) {
  if (Math.abs(x) > ERF_SATURATES) return Math.sign(x);
  let sum = x;
  for (let odd = 3, term = x; Math.abs(term) > 1e-17; odd += 2) {
    term *= (2 * x * x) / odd;
    sum += term;
  }
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

/** The float64 reference of each activation. @type {Record<string, (x: number) => number>} */
const ACTIVATIONS = {
  none: (x) => x,
  relu: (x) => Math.max(x, 0),
  gelu: (x) => (x / 2) * (1 + erf(x * Math.SQRT1_2)),
  "gelu-tanh": (x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))),
  silu: (x) => x / (1 + Math.exp(-x)),
};

/** @param {Operation} operation */
export const activationOf = ({ activation = "none" }) => ACTIVATIONS[activation];
