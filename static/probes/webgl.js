/** Runs a probe's workload on WebGL2: a row of fragments stands for a workgroup. */
/** @import { Batch } from "../engine/types.js" */
/** @import { WebGlExecutor } from "../engine/webgl/executor.js" */
/** @import { Resource, Size, Workload } from "./types.js" */
import { Cache } from "../engine/cache.js";
import { PLANNED_SUBMIT_MS, submitSizes } from "../engine/pacing.js";

const COLUMNS = 256;
const MOST_ROWS = 2048;
/** A texture is filled in bands this high, so that no draw is long. */
const FILL_ROWS = 256;

export class WebGlWorkshop {
  /** @type {Cache<string, ReturnType<WebGlExecutor["surface"]>>} */
  #pool = new Cache();
  #draws = 0;

  /** @param {WebGlExecutor} executor */
  constructor(executor) {
    this.executor = executor;
    this.gl = executor.gl;
  }

  /** @param {string} name @param {number} width @param {number} height @param {string} format */
  #surface(name, width, height, format) {
    return this.#pool.obtain(name, () => this.executor.surface({ width, height, format }));
  }

  /** @param {Resource} resource */
  async #provide({ name, fixed, columns, format, fill }) {
    if (this.#pool.has(name)) return;
    const { gl } = this;
    gl.useProgram(await this.executor.program(String(fill)));
    const rows = fixed / columns;
    this.#surface(name, columns, rows, String(format));
    const tops = Array.from({ length: Math.ceil(rows / FILL_ROWS) }, (_, band) => band * FILL_ROWS);
    await this.executor.timeSubmits(tops, (top) => {
      gl.viewport(0, top, columns, FILL_ROWS);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    });
  }

  /** Makes ready outside the clock, and gives a function that draws once. @param {Workload} workload @param {Size} size */
  async #stage({ passes: [pass], resources }, { groups, rounds }) {
    const { gl } = this;
    const program = await this.executor.program(pass.source);
    for (const resource of resources) await this.#provide(resource);
    // Draws take turns on two targets, or a tiled GPU would skip those that the next one covers.
    const targets = ["even", "odd"].map((name) => this.#surface(name, COLUMNS, MOST_ROWS, "rgba16f"));
    gl.useProgram(program);
    gl.uniform1i(gl.getUniformLocation(program, "rounds"), rounds);
    gl.uniform4f(gl.getUniformLocation(program, "constants"), 1, 1, -1, 2);
    gl.activeTexture(gl.TEXTURE0);
    gl.bindTexture(gl.TEXTURE_2D, this.#pool.get(pass.bindings[0])?.texture ?? null);
    gl.viewport(0, 0, COLUMNS, groups);
    return (cleared = false) => {
      gl.bindFramebuffer(gl.FRAMEBUFFER, targets[this.#draws++ % 2].framebuffer);
      if (cleared) gl.clear(gl.COLOR_BUFFER_BIT);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    };
  }

  /** @param {Workload} workload @param {Size} size @param {Batch} batch */
  async run(workload, size, batch) {
    return this.executor.timeProducts(
      submitSizes(batch, PLANNED_SUBMIT_MS),
      await this.#stage(workload, size),
    );
  }

  /** @param {Workload} workload @param {Size} size */
  async output(workload, size) {
    (await this.#stage(workload, size))(true);
    return this.executor.watched(() => this.executor.readTexels(COLUMNS, size.groups));
  }

  close() {
    for (const surface of this.#pool.values()) surface.destroy();
  }
}
