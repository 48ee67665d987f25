/** Multiplies arrays on one device, in as many slices as its limits ask for. */
/** @import { Host } from "./types.js" */
/** @import { productOf } from "./products.js" */
import { groupsOf } from "../crowd/lookup.js";
import { scoped, submit } from "../engine/webgpu/commands.js";
import { encodePasses } from "../runtime/webgpu.js";
import { Products } from "./products.js";
import { readBytes } from "./read.js";
import { largestBinding, Scratch } from "./scratch.js";

/** A dispatch that runs for seconds loses the device. These bound a slice's multiply-adds, and one thread's. */
const [MOST_WORK, MOST_DEPTH] = [2 ** 36, 2 ** 17];
/** One thread of the spare kernel walks all of K. */
const LIGHT_DEPTH = 4096;

/**
 * @typedef {Exclude<ReturnType<typeof productOf>, string>} Product
 * @typedef {object} Job
 * @property {Product} product
 * @property {Record<string, any>} fields
 * @property {Record<string, Float32Array>} arrays
 * @typedef {Record<string, [start: number, length: number]>} Slice
 */

/** The most of each size that a slice takes. @param {Product} product @param {number} values in a binding @param {number} longest */
function stepsOf(product, values, longest) {
  /** @type {Record<string, number>} */
  const step = { k: Math.min(product.k, MOST_DEPTH) };
  for (const name of /** @type {const} */ (["batch", "m", "n"]))
    step[name] = Math.min(product[name], longest);
  for (;;) {
    const { batch, m, n, k } = step;
    const [ofA, ofB] = [product.a, product.b].map(({ count }) => (count > 1 ? batch : 1));
    const over =
      (ofA * m * k > values && ["m", "k"]) ||
      (ofB * n * k > values && ["n", "k"]) ||
      ((batch * m * n > values || batch * m * n * k > MOST_WORK) && ["m", "n"]);
    if (!over) return step;
    const name = batch > 1 ? "batch" : over[Number(step[over[1]] > step[over[0]])];
    // Aligned sizes have faster kernels.
    step[name] = step[name] > 64 ? 32 * Math.ceil(step[name] / 64) : Math.ceil(step[name] / 2);
  }
}

/**
 * Whether moving the arrays takes so much longer than any kernel that a faster one would not repay its compile.
 * @param {Product} product @param {number} lightWork multiply-adds for each value moved
 * @param {{ m: number, n: number }} tile the spare kernel's, which it works through whole
 */
function isLight({ m, n, k, batch, a, b }, lightWork, tile) {
  const work = batch * Math.max(m, tile.m) * Math.max(n, tile.n) * k;
  return k <= LIGHT_DEPTH && work <= lightWork * (a.count * m * k + b.count * k * n + batch * m * n);
}

/** @param {number} size @param {number} step @returns {[number, number][]} */
const cut = (size, step) =>
  Array.from({ length: Math.ceil(size / step) }, (_, at) => [at * step, Math.min(step, size - at * step)]);

/**
 * Calls `move` for each run of values of a block: with its place in the whole array, its place in the block, and its length.
 * @param {number} matrices @param {(item: number) => number} matrixOf
 * @param {[number, number[]][]} sides for the rows and then the columns: how many there are, and the block's span
 * @param {(whole: number, part: number, length: number) => void} move
 */
function eachRun(matrices, matrixOf, [[height, [top, rows]], [width, [left, columns]]], move) {
  const [runs, length] = columns === width ? [1, rows * width] : [rows, columns];
  for (let item = 0; item < matrices; item++) {
    const corner = (matrixOf(item) * height + top) * width + left;
    for (let run = 0; run < runs; run++) move(corner + run * width, (item * runs + run) * length, length);
  }
}

/** A's or B's values for a slice, and how its matrices take turns. @param {Job} job @param {"a" | "b"} name @param {Slice} slice */
function blockOf({ product, fields, arrays }, name, slice) {
  const [outer, turned] = name === "a" ? ["m", fields.transA] : ["n", !fields.transB];
  const sides = (turned ? ["k", outer] : [outer, "k"]).map((size) => [Object(product)[size], slice[size]]);
  const { count, every, matrixOf } = product[name];
  const [first, items] = slice.batch;
  const asStored = count === 1 || (every > 0 && items === product.batch);
  const turns = asStored ? [every, count] : [1, items];
  const length = turns[1] * slice[outer][1] * slice.k[1];
  if (asStored && length === arrays[name].length) return { values: arrays[name], turns };
  const values = new Float32Array(length);
  const source = (/** @type {number} */ item) => (asStored ? item : matrixOf(first + item));
  eachRun(turns[1], source, Object(sides), (whole, part, run) =>
    values.set(arrays[name].subarray(whole, whole + run), part),
  );
  return { values, turns };
}

export class Slicer {
  /** @param {Host} host */
  constructor(host) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.device = host.device;
    this.products = new Products(host);
    this.lightWork = groupsOf(host.contents.general, host.facts)[0].lightWork;
    this.spareTile = host.contents.general.spareTile;
    this.buffers = new Scratch(host.device, STORAGE | COPY_SRC | COPY_DST);
  }

  /** Slices of K add to C in turn, and the last one finishes it. @param {Job} job @param {Slice} slice */
  #callFor({ product, fields: { transA, transB, alpha, bias, activation } }, { batch, m, n, k }) {
    const finish = k[0] + k[1] === product.k ? { bias, activation } : { bias: false, activation: "none" };
    const free = this.products.with({ transA, transB, beta: Number(k[0] > 0), ...finish });
    const spare = isLight(product, this.lightWork, this.spareTile);
    return { free, sizes: { m: m[1], n: n[1], k: k[1], batch: batch[1], alpha, spare } };
  }

  /** Gives C's buffer. @param {Job} job @param {Slice} slice */
  #submit(job, slice) {
    const { free, sizes } = this.#callFor(job, slice);
    const [a, b] = [blockOf(job, "a", slice), blockOf(job, "b", slice)];
    const bias = free.layer.bias && job.arrays.bias.subarray(slice.n[0], slice.n[0] + sizes.n);
    /** @type {Record<string, GPUBuffer>} */
    const buffers = { c: this.buffers.range(0, 4 * sizes.batch * sizes.m * sizes.n).buffer };
    Object.entries({ a: a.values, b: b.values, ...(bias && { bias }) }).forEach(([name, values], place) => {
      buffers[name] = this.buffers.range(place + 1, Object(values).byteLength).buffer;
      this.device.queue.writeBuffer(buffers[name], 0, Object(values));
    });
    const passes = this.products.bound(free, { ...sizes, turns: [...a.turns, ...b.turns] }, buffers);
    submit(this.device, (encoder) => encodePasses(encoder, passes));
    return buffers.c;
  }

  /**
   * Nothing is awaited between a block's first upload and the copy that reads it, so calls may overlap.
   * @param {Job} job @param {Slice[]} slices of one block of C
   */
  async #block(job, slices) {
    const calls = slices.map((slice) => this.#callFor(job, slice));
    await Promise.all(calls.map(({ free, sizes }) => free.prepare(sizes)));
    const { m, n, batch } = calls[0].sizes;
    const { outcome, fault } = scoped(this.device, ["validation", "internal", "out-of-memory"], () => {
      const [buffer] = slices.map((slice) => this.#submit(job, slice));
      return readBytes(this.device, { buffer, size: 4 * batch * m * n });
    });
    const refusal = await fault;
    if (refusal) throw new Error(`the GPU refused the product: ${refusal.message}`);
    return new Float32Array(await outcome);
  }

  /** @param {Job} job */
  async multiply(job) {
    const { product } = job;
    const { most } = this.products.host.contents.general;
    const step = stepsOf(product, Math.min(largestBinding(this.device) / 4, most.elements), most.size);
    const blocks = cut(product.batch, step.batch).flatMap((batch) =>
      cut(product.m, step.m).flatMap((m) => cut(product.n, step.n).map((n) => ({ batch, m, n }))),
    );
    const run = (/** @type {Slice} */ block) =>
      this.#block(
        job,
        cut(product.k, step.k).map((k) => ({ ...block, k })),
      );
    if (blocks.length === 1) return run(blocks[0]);
    const c = new Float32Array(product.batch * product.m * product.n);
    for (const { batch, m, n } of blocks) {
      const values = await run({ batch, m, n });
      const sides = Object([
        [product.m, m],
        [product.n, n],
      ]);
      eachRun(
        batch[1],
        (item) => batch[0] + item,
        sides,
        (whole, part, length) => c.set(values.subarray(part, part + length), whole),
      );
    }
    return c;
  }
}
