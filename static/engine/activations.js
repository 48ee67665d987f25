/** @import { Operation } from "./types.js" */

/** The float64 reference of each activation. @type {Record<string, (x: number) => number>} */
const ACTIVATIONS = {
  none: (x) => x,
  relu: (x) => Math.max(x, 0),
};

/** @param {Operation} operation */
export const activationOf = ({ activation = "none" }) => ACTIVATIONS[activation];
