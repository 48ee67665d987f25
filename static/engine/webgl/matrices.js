/** @import { Inputs, Problem, Tensor } from "../types.js" */
/** @import { WebGlExecutor } from "./executor.js" */
import { createTexture, readTensor, textureOf, writeTensor } from "../../runtime/webgl.js";
import { Cache } from "../cache.js";
import { decoded, mapTensors } from "../formats.js";

/** One problem's tensors as textures, shared by every job. */
export class Matrices {
  #executor;
  /** @type {Cache<Inputs, Record<string, WebGLTexture>>} */
  #resident = new Cache();
  /** Products alternate between two copies of C: a tiling GPU would drop all but the last draw over one. */
  #outputs;
  /** What the passes read. @type {Record<string, WebGLTexture>} */
  textures = {};

  /** @param {WebGlExecutor} executor @param {Problem} problem */
  constructor(executor, problem) {
    this.problem = problem;
    this.#executor = executor;
    this.#outputs = [0, 1].map(() => executor.surface(textureOf(problem.tensors.c)));
  }

  get output() {
    return this.#outputs[0].framebuffer;
  }

  nextOutput() {
    this.#outputs.reverse();
  }

  /** @param {Tensor} tensor @param {Inputs} inputs */
  #upload(tensor, inputs) {
    const { gl } = this.#executor;
    const texture = createTexture(gl, textureOf(tensor));
    writeTensor(gl, tensor, decoded(tensor, inputs));
    return texture;
  }

  /** Fills both outputs with NaN, so that a texel that is never drawn fails the check. @param {Inputs} inputs */
  select(inputs) {
    const { gl } = this.#executor;
    const upload = () => mapTensors(this.problem, (tensor) => this.#upload(tensor, inputs));
    const resident = this.#resident.obtain(inputs, upload);
    this.textures = { ...resident, c_in: resident.c };
    for (const { framebuffer } of this.#outputs) {
      gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
      gl.clearBufferfv(gl.COLOR, 0, new Float32Array(4).fill(Number.NaN));
      this.#executor.readTexels(1, 1);
    }
  }

  read() {
    const { gl } = this.#executor;
    const { c } = this.problem.tensors;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.output);
    return readTensor(gl, c);
  }

  destroy() {
    const uploaded = [...this.#resident.values()].flatMap(Object.values);
    for (const texture of uploaded) this.#executor.gl.deleteTexture(texture);
    for (const surface of this.#outputs) surface.destroy();
  }
}
