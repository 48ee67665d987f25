/** @import { Inputs, Problem } from "../types.js" */
/** @import { WebGpuExecutor } from "./executor.js" */
import { Cache } from "../cache.js";
import { decoded, mapTensors } from "../formats.js";

/** One problem's tensors on the GPU. Inputs are uploaded once and shared by every job. */
export class Matrices {
  #executor;
  #readable;
  /** @type {Cache<Inputs, Record<string, GPUBuffer>>} */
  #resident = new Cache();

  /** @param {WebGpuExecutor} executor @param {Problem} problem */
  constructor(executor, problem) {
    this.problem = problem;
    this.#executor = executor;
    this.c = this.#buffer(problem.tensors.c.bytes);
    this.#readable = this.#buffer(this.c.size, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
  }

  /** @param {number} size */
  #buffer(size, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST) {
    return this.#executor.device.createBuffer({ size, usage });
  }

  /**
   * Resets C to that of `inputs`.
   * @param {Inputs} inputs
   * @returns {Record<string, GPUBuffer>} the buffers to bind, by their tensors' names
   */
  select(inputs) {
    const resident = this.#resident.obtain(inputs, () =>
      mapTensors(this.problem, ({ name, bytes }) => {
        const buffer = this.#buffer(bytes);
        this.#executor.device.queue.writeBuffer(buffer, 0, inputs[name]);
        return buffer;
      }),
    );
    this.#executor.copy(resident.c, this.c);
    return { ...resident, c: this.c };
  }

  async read(buffer = this.c) {
    this.#executor.copy(buffer, this.#readable);
    return decoded(this.problem.tensors.c, { c: await this.#executor.readMapped(this.#readable) });
  }

  destroy() {
    const uploaded = [...this.#resident.values()].flatMap(Object.values);
    for (const buffer of [this.c, this.#readable, ...uploaded]) buffer.destroy();
  }
}
