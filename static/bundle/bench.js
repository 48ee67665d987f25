/**
 * Checks and times a layer's programs. Its operands repeat a small sample's rows and columns, whose counts are
 * prime, so the CPU can afford the right value of every element of C.
 */
/** @import { Inputs, Problem, Tensor } from "../engine/types.js" */
/** @import { Programs } from "./programs.js" */
import { activationOf } from "../engine/activations.js";
import { FORMATS, valuesOf } from "../engine/formats.js";
import { floatInputs } from "../engine/inputs.js";
import { Stamps } from "../engine/webgpu/stamps.js";
import { promptly } from "../engine/webgpu/waiting.js";
import { dispatchPasses } from "../runtime/webgpu.js";
import { tensorsAt } from "./programs.js";
import { Scratch } from "./scratch.js";

/** An error is allowed as a norm, which one element may pass this many times. */
const WORST_ELEMENT = 8;
/** Timestamps under this share of the wall clock's time are in another unit, or miss what the product costs. */
const LEAST_GPU_SHARE = 0.2;

/** @typedef {{ wallMs: number, gpuMs: number | null }} Timing */

/** @param {Tensor} tensor */
const rowBytes = ({ columns, format }) => Math.ceil(columns / format.values) * format.bytes;

/** Fills `bytes` with copies of its start. @param {Uint8Array} bytes @param {number} length */
function repeatStart(bytes, length) {
  for (let done = length; done < bytes.length; done *= 2) bytes.copyWithin(done, 0, done);
}

/** @param {Tensor} tensor @param {Tensor} small @param {ArrayBuffer} values the small one's */
function repeated(tensor, small, values) {
  const bytes = new Uint8Array(tensor.bytes);
  const [wide, narrow] = [rowBytes(tensor), rowBytes(small)];
  const size = tensor.rows * wide;
  for (let item = 0; item < small.matrices; item++) {
    const matrix = bytes.subarray(item * size, (item + 1) * size);
    for (let row = 0; row < Math.min(small.rows, tensor.rows); row++) {
      const line = matrix.subarray(row * wide, (row + 1) * wide);
      line.set(new Uint8Array(values, (item * small.rows + row) * narrow, Math.min(narrow, wide)));
      repeatStart(line, narrow);
    }
    repeatStart(matrix, small.rows * wide);
  }
  repeatStart(bytes.subarray(0, tensor.matrices * size), small.matrices * size);
  return bytes;
}

/** The sample's C, in float64. @param {Problem} sample @param {Inputs} inputs */
function rightAnswer(sample, inputs) {
  const { operation, tensors } = sample;
  const { m, n, k, batch, alpha, beta } = operation;
  const [a, b, c, bias] = ["a", "b", "c", "bias"].map(
    (name) => tensors[name] && valuesOf(sample, tensors[name], inputs),
  );
  const [aRow, aStep] = tensors.a.transposed ? [1, m] : [k, 1];
  const [bColumn, bStep] = tensors.b.transposed ? [k, 1] : [1, n];
  return Float64Array.from({ length: batch * m * n }, (_, at) => {
    const [item, row, column] = [Math.floor(at / (m * n)), Math.floor(at / n) % m, at % n];
    const [left, right] = [item * m * k + row * aRow, item * n * k + column * bColumn];
    let sum = 0;
    for (let i = 0; i < k; i++) sum += a[left + i * aStep] * b[right + i * bStep];
    return activationOf(operation)(alpha * sum + (beta && beta * c[at]) + (bias?.[column] ?? 0));
  });
}

export class Bench {
  /** @type {GPUBuffer[]} */
  #made = [];
  /** Copies of all but A and C. @type {Record<string, GPUBuffer>[]} */
  #weights = [];
  /** A and C for timing. @type {Record<string, GPUBuffer>} */
  #rows = {};
  #turn = 0;

  /** @param {Programs} programs @param {Inputs} inputs */
  constructor(programs, inputs) {
    this.programs = programs;
    this.device = programs.device;
    this.inputs = inputs;
    this.expected = rightAnswer(programs.layer.sample, inputs);
    this.scratch = new Scratch(this.device);
    this.stamps = new Stamps(this.device);
  }

  /** @param {Programs} programs */
  static async open(programs) {
    const bench = new Bench(programs, await floatInputs(programs.layer.sample, 1));
    const { device, stamps } = bench;
    const works =
      device.features.has("timestamp-query") && bench.#accepted(() => stamps.enable()).catch(() => false);
    if (!(await works)) stamps.querySet = null;
    return bench;
  }

  /** @param {number} size */
  #buffer(size, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC) {
    const buffer = this.device.createBuffer({ size, usage: usage | GPUBufferUsage.COPY_DST });
    this.#made.push(buffer);
    return buffer;
  }

  /** @param {Tensor} tensor */
  #upload(tensor) {
    const buffer = this.#buffer(tensor.bytes);
    const small = this.programs.layer.sample.tensors[tensor.name];
    this.device.queue.writeBuffer(buffer, 0, repeated(tensor, small, this.inputs[tensor.name]));
    return buffer;
  }

  /** @param {(encoder: GPUCommandEncoder) => void} encode */
  #submit(encode) {
    const encoder = this.device.createCommandEncoder();
    encode(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  /**
   * Does `work` at once, and says whether the device took it. No scope stays open while the application runs.
   * @param {() => void} work
   */
  async #accepted(work) {
    const filters = /** @type {const} */ (["validation", "internal", "out-of-memory"]);
    let errors;
    for (const filter of filters) this.device.pushErrorScope(filter);
    try {
      work();
    } finally {
      errors = Promise.all(filters.map(() => this.device.popErrorScope()));
    }
    return !(await errors).some(Boolean);
  }

  /** Loads the weights, and as many of `copies` as there is room for. @param {number} copies */
  async load(copies) {
    const tensors = tensorsAt(this.programs.layer, 1).filter(({ name }) => name !== "a" && name !== "c");
    /** @param {(tensor: Tensor) => GPUBuffer} make */
    const add = (make) => this.#weights.push(Object.fromEntries(tensors.map((t) => [t.name, make(t)])));
    /** @param {Tensor} tensor */
    const copied = ({ name, bytes }) => {
      const buffer = this.#buffer(bytes);
      this.#submit((encoder) => encoder.copyBufferToBuffer(this.#weights[0][name], 0, buffer, 0, bytes));
      return buffer;
    };
    if (!(await this.#accepted(() => add((tensor) => this.#upload(tensor))))) return false;
    const roomy = await this.#accepted(() => {
      while (this.#weights.length < copies) add(copied);
    });
    for (const copy of roomy ? [] : this.#weights.splice(1)) {
      for (const buffer of Object.values(copy)) buffer.destroy();
    }
    await promptly(this.device, this.device.queue.onSubmittedWorkDone());
    return true;
  }

  /** Whether every element is right, or undefined if the device had no room. @param {number} program @param {number} m */
  async isRight(program, m) {
    const [a, , c] = ["a", "b", "c"].map((name) => this.#tensor(name, m));
    const first = this.#made.length;
    const ran = await this.#accepted(() => {
      const operands = { ...this.#weights[0], a: this.#upload(a), c: this.#upload(c) };
      const readable = this.#buffer(c.bytes, GPUBufferUsage.MAP_READ);
      this.#submit((encoder) => {
        const pass = encoder.beginComputePass();
        dispatchPasses(pass, this.programs.bind(program, m, operands, this.scratch));
        pass.end();
        encoder.copyBufferToBuffer(operands.c, 0, readable, 0, c.bytes);
      });
    });
    const readable = this.#made[first + 2];
    if (ran) await promptly(this.device, readable.mapAsync(GPUMapMode.READ));
    const right = ran ? this.#agrees(readable.getMappedRange(), c) : undefined;
    for (const buffer of this.#made.splice(first)) buffer.destroy();
    return right;
  }

  /** @param {string} name @param {number} m */
  #tensor(name, m) {
    return /** @type {Tensor} */ (tensorsAt(this.programs.layer, m).find((tensor) => tensor.name === name));
  }

  /** @param {ArrayBuffer} bytes @param {Tensor} c */
  #agrees(bytes, { matrices, rows, columns, format }) {
    const { operation, allowed_error, typical_norm } = this.programs.layer.sample;
    const { expected } = this;
    const { m, n, batch } = operation;
    const found = FORMATS[format.name].decode(bytes, 0, matrices * rows * columns);
    const typical = typical_norm / Math.sqrt(expected.length);
    const allowed = WORST_ELEMENT * allowed_error;
    for (let row = 0, at = 0; row < matrices * rows; row++) {
      const start = ((Math.floor(row / rows) % batch) * m + ((row % rows) % m)) * n;
      for (let column = 0; column < columns; column++) {
        const right = expected[start + (column % n)];
        if (!(Math.abs(found[at++] - right) <= allowed * (typical + Math.abs(right)))) return false;
      }
    }
    return true;
  }

  /** Makes room to time up to `m` rows. Real values, since zeros let a GPU run faster. @param {number} m */
  reserve(m) {
    return this.#accepted(() => {
      const [a, c] = [this.#tensor("a", m), this.#tensor("c", m)];
      if (!(this.#rows.a?.size >= a.bytes)) this.#rows.a = this.#upload(a);
      if (!(this.#rows.c?.size >= c.bytes)) this.#rows.c = this.#buffer(c.bytes);
    });
  }

  /**
   * How long `repeats` products took: for ever, if the device refused.
   * @param {number} program @param {number} m @param {number} repeats
   * @returns {Promise<Timing>}
   */
  async time(program, m, repeats) {
    let start = 0;
    const accepted = this.#accepted(() => {
      const calls = Array.from({ length: Math.min(repeats, this.#weights.length) }, () => {
        const weights = this.#weights[this.#turn++ % this.#weights.length];
        return this.programs.bind(program, m, { ...weights, ...this.#rows }, this.scratch);
      });
      this.stamps.submit((pass) => {
        for (let turn = 0; turn < repeats; turn++) dispatchPasses(pass, calls[turn % calls.length]);
      });
      start = performance.now();
    });
    const { readable } = this.stamps;
    await promptly(
      this.device,
      Promise.all([this.device.queue.onSubmittedWorkDone(), readable.mapAsync(GPUMapMode.READ)]),
    );
    const elapsedMs = performance.now() - start;
    const [begun, ended] = new BigUint64Array(readable.getMappedRange());
    readable.unmap();
    const [wallMs, gpuMs] = [(await accepted) ? elapsedMs : Infinity, Number(ended - begun) / 1e6];
    return { wallMs, gpuMs: gpuMs > LEAST_GPU_SHARE * wallMs && gpuMs <= wallMs ? gpuMs : null };
  }

  destroy() {
    for (const buffer of this.#made.splice(0)) buffer.destroy();
    this.scratch.destroy();
    this.stamps.destroy();
  }
}
