/** A product whose sizes come with each call. */
/** @import { BoundPass } from "../runtime/webgpu.js" */
/** @import { Host, Sizes } from "./types.js" */
import { groupsOf, picksAt } from "../crowd/lookup.js";
import { Cache } from "../engine/cache.js";
import { dispatchPasses } from "../runtime/webgpu.js";
import { alignmentAt, alignmentsOf, checkSizes, derived } from "./general.js";
import { Programs } from "./programs.js";
import { pacedAmong, picksFor } from "./ranking.js";

export class FreeMatmul {
  #host;
  #alignments;
  /** For each alignment. */
  #programs;
  /** By sizes. @type {Cache<string, (operands: Record<string, any>) => BoundPass[]>} */
  #plans = new Cache();
  #destroyed = false;

  /** It compiles nothing yet. @param {Host} host @param {Record<string, any>} fields */
  constructor(host, fields) {
    const { device, info, contents, scratch } = host;
    const pipelines = new Cache();
    this.#host = host;
    this.#alignments = alignmentsOf(contents.general, fields);
    this.#programs = this.#alignments.map(
      (alignment) => new Programs(device, info, ...derived(contents, fields, alignment, false), pipelines),
    );
    this.layer = Object.freeze(fields);
    scratch.users++;
  }

  /** One that has compiled what any sizes can need. @param {Host} host @param {Record<string, any>} fields */
  static async create(host, fields) {
    const free = new FreeMatmul(host, fields);
    const { grid, spare } = host.contents.general;
    const count = grid.rows.length * grid.columns.length * grid.depths.length;
    const compiling = free.#programs.flatMap((programs, place) => {
      const first = free.#alignments[place].shape;
      const { contents } = programs;
      const cells = Array.from({ length: count }, (_, at) => picksAt(contents, host.facts, first + at));
      // Any that has paces can come first at some sizes.
      const orders = [...new Map(cells.map((picks) => [`${picks}`, picks])).values()].flatMap((picks) => [
        picks.map(([program]) => program),
        ...pacedAmong(contents, host.facts, picks).map(([program]) => [program]),
      ]);
      return [[spare], ...orders].map((order) => programs.compileFirst(order));
    });
    await Promise.all(compiling);
    const obstacle = free.#programs[0].obstacle(spare);
    if (!obstacle) return free;
    free.destroy();
    throw new Error(`the simplest kernel ${obstacle}`);
  }

  /** The programs that suit these sizes, best first, whether compiled or not. @param {Partial<Sizes>} asked */
  #suited({ m, n = this.layer.n, k = this.layer.k, batch = this.layer.batch, ...others }) {
    if (this.#destroyed) throw new RangeError("this matmul has been destroyed");
    const { contents, facts } = this.#host;
    const sizes = Object({ ...this.layer, ...others, m, n, k, batch });
    checkSizes(contents.general, sizes);
    const place = alignmentAt(this.#alignments, sizes);
    const programs = this.#programs[place];
    const refusal = programs.refusal(sizes.m, sizes);
    if (refusal) throw new RangeError(refusal);
    // Quantised weights bound the scratch, and what suits the most rows takes the least.
    const rows = sizes.weights === "dense" ? [sizes.m] : [sizes.m, contents.general.most.size];
    const picks = (sizes.spare ? [] : rows).flatMap((m) =>
      picksFor(programs.contents, facts, this.#alignments[place], [{ ...sizes, m }]),
    );
    const order = [...picks.map(([program]) => program), programs.layer.spare].filter(
      (program) => !programs.obstacle(program) && programs.fits(program, sizes.m, sizes),
    );
    if (!order.length) throw new Error(`the simplest kernel ${programs.obstacle(programs.layer.spare)}`);
    return { sizes, programs, picks, order, ready: order.find((each) => programs.ready.has(each)) };
  }

  /** Compiles the best program for these sizes. @param {Sizes} sizes */
  prepare(sizes) {
    const { programs, order } = this.#suited(sizes);
    return programs.compileFirst(order);
  }

  /**
   * What binds operands of these sizes. It compiles only if `atOnce`, for a caller that cannot wait.
   * @param {Sizes} asked
   */
  plan(asked, atOnce = false) {
    return this.#plans.obtain(JSON.stringify(asked), () => {
      const { sizes, programs, order, ready } = this.#suited(asked);
      if (atOnce) programs.compileAtOnce(order[0]);
      return programs.plan(atOnce ? order[0] : Number(ready), sizes.m, this.#host.scratch, sizes);
    });
  }

  /** @param {Sizes} operands with their sizes */
  bind(operands) {
    const { m, n, k, batch } = Object(operands);
    this.#programs[0].checkUnchanged(operands, ["alpha", "beta"]);
    const passes = this.plan({ m, n, k, batch })(operands);
    return { dispatch: (/** @type {GPUComputePassEncoder} */ pass) => dispatchPasses(pass, passes) };
  }

  /** @param {Sizes} asked */
  explain(asked) {
    const { m, n, k, batch } = Object(asked);
    const { sizes, programs, picks, ready } = this.#suited({ m, n, k, batch });
    const { kernel, params } = programs.setting(Number(ready));
    const reason = programs.contents.reasons[Number(picks.find(([program]) => program === ready)?.[1])];
    return {
      kernel,
      params: { ...params },
      why: reason?.why ?? "A stand-in that this device can run at these sizes.",
      match: reason?.match ?? "default",
      group: groupsOf(programs.contents, this.#host.facts)[0].name,
      scratchBytes: programs.scratchBytes(Number(ready), m, sizes).reduce((sum, bytes) => sum + bytes, 0),
    };
  }

  tune() {
    return Promise.reject(new TypeError("tune needs a layer whose n and k were given to createMatmul"));
  }

  destroy() {
    if (!this.#destroyed) this.#host.scratch.release();
    this.#destroyed = true;
    this.#plans.clear();
  }
}
