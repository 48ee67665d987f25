/** @import { UniformBlocks } from "../types.js" */
/** @import { WebGlExecutor } from "./executor.js" */

const TEXEL_BYTES = 16;

/** Gives each draw of a pass its rows of a texture as uniform blocks. They go by way of a buffer on the GPU. */
export class UniformFeed {
  #gl;
  #count;
  #width;
  #source;
  #buffer;

  /**
   * @param {WebGlExecutor} executor
   * @param {WebGLProgram} program
   * @param {UniformBlocks} blocks
   * @param {{ texture: WebGLTexture, width: number, height: number }} source
   */
  constructor(executor, program, { count }, { texture, width, height }) {
    const { gl } = executor;
    this.#gl = gl;
    this.#count = count;
    this.#width = width;
    this.#source = executor.framebuffer([texture]);
    this.#buffer = gl.createBuffer();
    gl.bindBuffer(gl.UNIFORM_BUFFER, this.#buffer);
    gl.bufferData(gl.UNIFORM_BUFFER, height * width * TEXEL_BYTES, gl.DYNAMIC_COPY);
    for (let block = 0; block < count; block++) {
      gl.uniformBlockBinding(program, gl.getUniformBlockIndex(program, `Block${block}`), block);
    }
  }

  /**
   * Copies out the blocks of the draws from `first` up to `end`. It changes the bound framebuffer.
   * @param {number} first
   * @param {number} end
   */
  copy(first, end) {
    const gl = this.#gl;
    const [top, rows] = [first * this.#count, (end - first) * this.#count];
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#source);
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, this.#buffer);
    gl.readPixels(0, top, this.#width, rows, gl.RGBA, gl.FLOAT, top * this.#width * TEXEL_BYTES);
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, null);
  }

  /** @param {number} draw */
  bind(draw) {
    const gl = this.#gl;
    const bytes = this.#width * TEXEL_BYTES;
    for (let block = 0; block < this.#count; block++) {
      gl.bindBufferRange(gl.UNIFORM_BUFFER, block, this.#buffer, (draw * this.#count + block) * bytes, bytes);
    }
  }

  dispose() {
    this.#gl.deleteFramebuffer(this.#source);
    this.#gl.deleteBuffer(this.#buffer);
  }
}
