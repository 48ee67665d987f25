/** @import { Batch, Inputs, WebGlProgram } from "../types.js" */
/** @import { WebGlExecutor } from "./executor.js" */
/** @import { Matrices } from "./matrices.js" */
import { LONGEST_SUBMIT_MS } from "../pacing.js";
import { UniformFeed } from "./uniform-feed.js";

/** Fragments run in 2x2 quads, so a single row would cost as much as two. */
const QUAD_ROWS = 2;

export class WebGlJob {
  #executor;
  #matrices;
  #passes;
  /** @type {Record<string, WebGLTexture>} */
  #scratch = {};
  /** @type {Record<string, WebGLTexture>} */
  #textures = {};
  #pieces = 1;

  /**
   * @param {WebGlExecutor} executor
   * @param {Matrices} matrices
   * @param {WebGlProgram} program
   * @param {WebGLProgram[]} linked
   */
  constructor(executor, matrices, program, linked) {
    const { gl } = executor;
    this.#executor = executor;
    this.#matrices = matrices;
    for (const [name, { width, height, format }] of Object.entries(program.textures)) {
      this.#scratch[name] = executor.texture(width, height, format);
    }
    this.#passes = program.passes.map((pass, index) => {
      gl.useProgram(linked[index]);
      for (const [unit, name] of pass.inputs.entries())
        gl.uniform1i(gl.getUniformLocation(linked[index], name), unit);
      const drawsC = pass.targets[0] === "c";
      const { width, height } = drawsC ? matrices : program.textures[pass.targets[0]];
      const framebuffer = drawsC
        ? null
        : executor.framebuffer(pass.targets.map((name) => this.#scratch[name]));
      const { uniforms } = pass;
      const feed =
        uniforms &&
        new UniformFeed(executor, linked[index], uniforms, {
          ...program.textures[uniforms.texture],
          texture: this.#scratch[uniforms.texture],
        });
      const band = uniforms?.rows ?? QUAD_ROWS;
      return { ...pass, program: linked[index], width, height, framebuffer, feed, band };
    });
    const main = this.#passes.find((pass) => !pass.preparation) ?? this.#passes[0];
    this.divisible = {
      units: Math.ceil(main.height / main.band),
      /** @param {number} share */
      runShare: (share) =>
        executor.timeSubmits(1, () => {
          for (const index of this.#passes.keys()) this.#draw(index, 0, share);
        }),
      /** @param {number} pieces */
      split: async (pieces) => {
        this.#pieces = pieces;
      },
    };
  }

  /** @param {Inputs} inputs */
  async load(inputs) {
    this.#textures = { ...this.#scratch, ...this.#matrices.select(inputs) };
    this.#executor.throwIfFailed();
  }

  /**
   * Draws the rows of a pass that lie between two shares of its height.
   * @param {number} index
   */
  #draw(index, from = 0, to = 1) {
    const { gl } = this.#executor;
    const { program, framebuffer, inputs, width, height, feed, band } = this.#passes[index];
    const [first, end] = [from, to].map((share) => Math.ceil((share * height) / band));
    feed?.copy(first, end);
    gl.useProgram(program);
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer ?? this.#matrices.framebuffer);
    inputs.forEach((name, unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, this.#textures[name]);
    });
    const bandsADraw = feed ? 1 : end - first;
    for (let at = first; at < end; at += bandsADraw) {
      feed?.bind(at);
      gl.viewport(0, at * band, width, Math.min(bandsADraw * band, height - at * band));
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    }
  }

  /** @param {Batch} batch */
  run({ repeats, productMs, kernelOnly }) {
    const indices = [...this.#passes.keys()].filter(
      (index) => !(kernelOnly && this.#passes[index].preparation),
    );
    const pieces = this.#pieces;
    if (pieces > 1) {
      const draws = indices.flatMap((index) => {
        // Only the multiplying pass is long enough to need cutting.
        const count = index === indices.find((i) => !this.#passes[i].preparation) ? pieces : 1;
        return Array.from({ length: count }, (_, piece) => [index, piece / count, (piece + 1) / count]);
      });
      return this.#executor.timeSubmits(repeats * draws.length, (submit) => {
        const [index, from, to] = draws[submit % draws.length];
        if (submit % draws.length === 0) this.#matrices.nextOutput();
        this.#draw(index, from, to);
      });
    }
    const each = Math.max(1, Math.min(repeats, Math.floor(LONGEST_SUBMIT_MS / productMs)));
    return this.#executor.timeSubmits(Math.ceil(repeats / each), (submit) => {
      for (let repeat = submit * each; repeat < Math.min(repeats, (submit + 1) * each); repeat++) {
        this.#matrices.nextOutput();
        for (const index of indices) this.#draw(index);
      }
    });
  }

  async read() {
    const values = this.#matrices.read();
    this.#executor.throwIfFailed();
    return values;
  }

  dispose() {
    const { gl } = this.#executor;
    for (const { framebuffer, feed } of this.#passes) {
      gl.deleteFramebuffer(framebuffer);
      feed?.dispose();
    }
    for (const texture of Object.values(this.#scratch)) gl.deleteTexture(texture);
  }
}
