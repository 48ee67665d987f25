/** Dense f32 products of any shape on one device, compiled as they are met. `matmul` and TensorFlow.js use them. */
/** @import { BoundPass } from "../runtime/webgpu.js" */
/** @import { Host, Sizes } from "./types.js" */
import { Cache } from "../engine/cache.js";
import { FreeMatmul } from "./free.js";
import { checkFields } from "./general.js";
import { Scratch } from "./scratch.js";

/** Each product of a model meets several buffers of a pool. */
const MOST_CALLS = 2048;

/** @param {number[]} shape */
export const sizeOf = (shape) => shape.reduce((all, size) => all * size, 1);

/**
 * How an operand's matrices take turns in a batch. Product i reads matrix `i / every % count`, unless `every` is 0:
 * then the operand's own dimensions are not neighbours, and only `matrixOf` says.
 * @param {number[]} own its leading dimensions @param {number[]} lead the result's
 */
function turnsOf(own, lead) {
  const varying = own.flatMap((size, axis) => (size > 1 ? axis : []));
  const [count, every] = [sizeOf(own), sizeOf(lead.slice((varying.at(-1) ?? lead.length) + 1))];
  const adjacent = count * every === sizeOf(lead.slice(varying[0] ?? lead.length));
  /** @param {number} item */
  const matrixOf = (item) =>
    varying.reduce(
      (matrix, axis) => matrix * own[axis] + (Math.floor(item / sizeOf(lead.slice(axis + 1))) % own[axis]),
      0,
    );
  return { count, every: adjacent ? every : 0, matrixOf };
}

/**
 * Reads two shapes, each of two dimensions or more, as `numpy.matmul` does. Says why if they do not fit.
 * @param {number[]} a @param {number[]} b @param {boolean} transA @param {boolean} transB
 */
export function productOf(a, b, transA, transB) {
  const [m, k] = transA ? a.slice(-2).reverse() : a.slice(-2);
  const [depth, n] = transB ? b.slice(-2).reverse() : b.slice(-2);
  if (k !== depth) return `their inner sizes, ${k} and ${depth}, differ`;
  const rank = Math.max(a.length, b.length);
  const [ofA, ofB] = [a, b].map((shape) => [...Array(rank - shape.length).fill(1), ...shape.slice(0, -2)]);
  const lead = ofA.map((size, axis) => (size === 1 ? ofB[axis] : size));
  if (ofB.some((size, axis) => size !== 1 && size !== lead[axis]))
    return "their leading sizes do not broadcast";
  const [batch, shape] = [sizeOf(lead), [...lead, m, n]];
  // With one B, A's matrices are just more rows.
  if (sizeOf(ofB) === 1 && !transA)
    return { m: m * batch, n, k, batch: 1, shape, a: turnsOf([], []), b: turnsOf([], []) };
  return { m, n, k, batch, shape, a: turnsOf(ofA, lead), b: turnsOf(ofB, lead) };
}

export class Products {
  /** By fields. @type {Map<string, FreeMatmul>} */
  #frees = new Map();
  /** Callers pool their buffers, so the same call comes again. @type {Cache<string, BoundPass[]>} */
  #calls = new Cache(MOST_CALLS);
  /** @type {WeakMap<object, number>} */
  #ids = new WeakMap();
  #known = 0;

  /** @param {Host} host */
  constructor(host) {
    // Scratch of its own, which goes with it if the GPU had no room for that.
    this.host = { ...host, scratch: new Scratch(host.device) };
  }

  /** @param {Record<string, any>} fields those that change a shader */
  with(fields) {
    const key = Object.values(fields).join();
    let free = this.#frees.get(key);
    if (!free) {
      const whole = { ...this.host.contents.defaults, ...fields };
      checkFields(this.host.contents, whole);
      free = new FreeMatmul(this.host, whole);
      this.#frees.set(key, free);
    }
    return free;
  }

  /** @param {FreeMatmul} free @param {Sizes} sizes @param {Record<string, GPUBuffer>} buffers */
  bound(free, sizes, buffers) {
    const plan = free.plan(sizes, true);
    const ids = [plan, ...Object.values(buffers)].map((each) => {
      if (!this.#ids.has(each)) this.#ids.set(each, this.#known++);
      return this.#ids.get(each);
    });
    return this.#calls.obtain(ids.join(), () => plan(buffers));
  }
}
