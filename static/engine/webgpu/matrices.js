/** @import { Inputs, Problem } from "../types.js" */
/** @import { WebGpuExecutor } from "./executor.js" */
import { Cache } from "../cache.js";
import { copiesWanted, weightsOf } from "../copies.js";
import { TrialFailure } from "../failure.js";
import { decoded, mapTensors } from "../formats.js";

/** An overrun starts at C's end. One that starts further out is clamped into the guard, or dropped. */
const GUARD_BYTES = 2 ** 14;
/** Small as an f32 and as an f16, so that adding to it shows too. */
const GUARD_BYTE = 0x35;

/** @typedef {Record<string, GPUBuffer>} Buffers */

/** One problem's tensors on the GPU. Inputs are uploaded once and shared by every job. */
export class Matrices {
  #executor;
  #readable;
  #guard;
  /** The first holds every tensor, and any others a copy of the weights. @type {Cache<Inputs, Buffers[]>} */
  #resident = new Cache();
  /** @type {Set<Inputs>} */
  #copied = new Set();
  /** Inputs that a kernel may have written to. @type {Set<Inputs>} */
  spoiled = new Set();

  /** @param {WebGpuExecutor} executor @param {Problem} problem */
  constructor(executor, problem) {
    this.problem = problem;
    this.#executor = executor;
    const { bytes } = problem.tensors.c;
    const { maxBufferSize, maxStorageBufferBindingSize } = executor.device.limits;
    const fits = bytes + GUARD_BYTES <= Math.min(maxBufferSize, maxStorageBufferBindingSize);
    this.#guard = new Uint8Array(fits ? GUARD_BYTES : 0).fill(GUARD_BYTE);
    this.c = this.#buffer(bytes + this.#guard.length);
    this.#readable = this.#buffer(this.c.size, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
  }

  /** @param {number} size */
  #buffer(size, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST) {
    return this.#executor.device.createBuffer({ size, usage });
  }

  /** @param {Inputs} inputs */
  #upload(inputs) {
    const sets = this.#resident.obtain(inputs, () => {
      this.spoiled.add(inputs);
      return [mapTensors(this.problem, ({ bytes }) => this.#buffer(bytes))];
    });
    if (this.spoiled.delete(inputs)) {
      for (const [name, buffer] of sets.flatMap(Object.entries)) {
        this.#executor.device.queue.writeBuffer(buffer, 0, inputs[name]);
      }
    }
    return sets;
  }

  /**
   * Resets C to that of `inputs`.
   * @param {Inputs} inputs
   * @returns {Buffers} the buffers to bind, by their tensors' names
   */
  select(inputs) {
    const [resident] = this.#upload(inputs);
    this.#executor.copy(resident.c, this.c);
    return { ...resident, c: this.c };
  }

  /**
   * Further copies of the weights, as many as are wanted and fit.
   * @param {Inputs} inputs that have been selected
   */
  async copiesOf(inputs) {
    const sets = this.#upload(inputs);
    const wanted = this.#copied.has(inputs) ? 0 : copiesWanted(this.problem, this.#executor.description);
    this.#copied.add(inputs);
    // In doubling lots, since each waits for the browser to say whether it fitted.
    while (sets.length < wanted) {
      const [first, held] = [sets[0], sets.length];
      try {
        await this.#executor.watched(() => {
          while (sets.length < Math.min(wanted, 2 * held)) sets.push(this.#copyOfWeights(first));
        });
      } catch {
        for (const buffer of sets.splice(held).flatMap(Object.values)) buffer.destroy();
        break;
      }
    }
    return sets.slice(1);
  }

  /** @param {Buffers} from @returns {Buffers} */
  #copyOfWeights(from) {
    const entries = weightsOf(this.problem).map(({ name, bytes }) => {
      const buffer = this.#buffer(bytes);
      this.#executor.copy(from[name], buffer);
      return [name, buffer];
    });
    return Object.fromEntries(entries);
  }

  /** A binding of C with the guard after it, where an overrun shows whether WebGPU clamps or drops it. */
  guardedC() {
    this.#executor.device.queue.writeBuffer(this.c, this.problem.tensors.c.bytes, this.#guard);
    return { buffer: this.c, size: this.c.size };
  }

  /** @param {GPUBuffer} buffer @param {boolean} guarded whether the kernel was given `guardedC` */
  async read(buffer = this.c, guarded = false) {
    const { c } = this.problem.tensors;
    this.#executor.copy(buffer, this.#readable);
    const bytes = await this.#executor.readMapped(this.#readable);
    const touched = guarded ? new Uint8Array(bytes, c.bytes).findIndex((byte) => byte !== GUARD_BYTE) : -1;
    if (touched >= 0) {
      const index = Math.floor((c.bytes + touched) / c.format.bytes);
      const place = `row ${Math.floor(index / c.columns)}, column ${index % c.columns}`;
      throw new TrialFailure("wrong", `it writes out of bounds: past the end of C, first at ${place}`);
    }
    return decoded(c, { c: bytes });
  }

  /** @param {Inputs} inputs @param {string} name of a tensor that a kernel must only read */
  async requireUnchanged(inputs, name) {
    const [resident] = /** @type {Buffers[]} */ (this.#resident.get(inputs));
    const readable = this.#buffer(resident[name].size, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
    this.#executor.copy(resident[name], readable);
    const found = new Uint8Array(await this.#executor.readMapped(readable).finally(() => readable.destroy()));
    const at = new Uint8Array(inputs[name]).findIndex((byte, i) => byte !== found[i]);
    if (at >= 0) throw new TrialFailure("wrong", `it changes its input ${name}, first at byte ${at}`);
  }

  destroy() {
    const uploaded = [...this.#resident.values()].flat().flatMap(Object.values);
    for (const buffer of [this.c, this.#readable, ...uploaded]) buffer.destroy();
  }
}
