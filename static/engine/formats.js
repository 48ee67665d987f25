/** How each format's values lie in memory. The server's side is `webgemm.model.tensors`. */
/** @import { Inputs, Problem, Tensor } from "./types.js" */
import { fromHalves, toHalves } from "./half.js";

/**
 * @typedef {object} Codec
 * @property {(values: Float32Array<ArrayBuffer>, tensor: Tensor) => { buffer: ArrayBuffer }} encode
 * @property {(bytes: ArrayBuffer, tensor: Tensor, inputs: Inputs) => Float32Array} decode
 *   `inputs` is for a format whose values depend on other tensors.
 * @property {number} rounding the most that scaling and storing a result may change it, as a share
 */

/** @type {Record<string, Codec>} */
export const FORMATS = {
  f32: {
    encode: (values) => values,
    decode: (bytes, { rows, columns }) => new Float32Array(bytes, 0, rows * columns),
    rounding: 2 ** -21,
  },
  f16: {
    encode: toHalves,
    decode: (bytes, { rows, columns }) => fromHalves(new Uint16Array(bytes, 0, rows * columns)),
    rounding: 2 ** -9,
  },
};

/** The tensor's bytes, padding included. @param {Tensor} tensor @param {Float32Array<ArrayBuffer>} values */
export function encoded(tensor, values) {
  const { buffer } = FORMATS[tensor.format.name].encode(values, tensor);
  if (buffer.byteLength === tensor.bytes) return buffer;
  const padded = new Uint8Array(tensor.bytes);
  padded.set(new Uint8Array(buffer));
  return padded.buffer;
}

/** Its values, row by row as stored. @param {Tensor} tensor @param {Inputs} inputs */
export const decoded = (tensor, inputs) =>
  FORMATS[tensor.format.name].decode(inputs[tensor.name], tensor, inputs);

/** @template T @param {Problem} problem @param {(tensor: Tensor) => T} make */
export const mapTensors = ({ tensors }, make) =>
  Object.fromEntries(Object.values(tensors).map((tensor) => [tensor.name, make(tensor)]));
