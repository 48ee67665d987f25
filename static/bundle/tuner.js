/** Finds each class's fastest right program, for as long as a budget lasts. */
/** @import { Programs } from "./programs.js" */
import { learnToWait } from "../engine/webgpu/waiting.js";
import { Bench } from "./bench.js";
import { tensorsAt } from "./programs.js";
import { within } from "./store.js";

/** Long against a wall clock's step and a round trip to the GPU. */
const SAMPLE_MS = 3;
const MOST_REPEATS = 512;
/** A figure is the least of its samples: with fewer it is not believed, and with more it gains little. */
const [LEAST_SAMPLES, ENOUGH_SAMPLES] = [2, 5];
/** By which a challenger must beat the advice. */
const MARGIN = 1.02;
/** One program is the same code at any M. This many rows cross a tile's edge, and are quick to read back. */
const MOST_CHECKED_ROWS = 133;
/** Weights that take turns up to this size come from memory, as a model's do, and not from a cache. */
const PAST_ANY_CACHE_BYTES = 2 ** 28;
const MOST_COPIES = 32;
/** Compiles begin only in this first share of the budget, since none can be called off. */
const COMPILING_SHARE = 0.6;

/**
 * @typedef {object} Contest One class of M.
 * @property {number[]} sizes the M to time at
 * @property {number[]} candidates the one in use first
 * @typedef {Contest & { repeats: number[], samples: Map<number, number[][]> }} Heat
 */

/** Time a row, summed over the sizes. @param {Heat} heat @param {number} program */
function costOf({ sizes, samples }, program) {
  const taken = samples.get(program) ?? [];
  if (taken.length < LEAST_SAMPLES) return Infinity;
  return sizes.reduce((sum, m, size) => sum + Math.min(...taken.map((times) => times[size])) / m, 0);
}

export class Tuner {
  /** @type {Set<number>} */
  right = new Set();
  /** @type {Set<number>} */
  wrong = new Set();
  /** The latest product's time and M, from which the next one's is foreseen. */
  #pace = { ms: 0, m: 1 };
  #ended = false;

  /** @param {Programs} programs @param {Contest[]} contests by rising M @param {number} budgetMs */
  constructor(programs, contests, budgetMs) {
    this.programs = programs;
    this.budgetMs = budgetMs;
    this.deadline = performance.now() + budgetMs;
    /** @type {Heat[]} */
    this.heats = contests.map((contest) => ({ ...contest, repeats: [], samples: new Map() }));
  }

  get #left() {
    return this.deadline - performance.now();
  }

  /** No dispatch can be called off either, so one begins only with time to spare. @param {number} m */
  #affords(m) {
    return 3 * this.#pace.ms * Math.max(1, m / this.#pace.m) + SAMPLE_MS < this.#left;
  }

  /** Each class's second choice, then each one's third, and so on. */
  async #compileAll() {
    const places = Math.max(...this.heats.map(({ candidates }) => candidates.length));
    const wanted = Array.from({ length: places }, (_, place) => this.heats.map((h) => h.candidates[place]));
    const queue = [...new Set(wanted.flat())].filter((p) => p !== undefined && !this.programs.ready.has(p));
    const worker = async () => {
      while (queue.length && !this.#ended && this.#left > (1 - COMPILING_SHARE) * this.budgetMs) {
        await this.programs.compile(Number(queue.shift()));
      }
    };
    const cores = globalThis.navigator?.hardwareConcurrency ?? 2;
    await Promise.all(Array.from({ length: Math.ceil(cores / 2) }, worker));
  }

  /** @param {Bench} bench @param {number} program @param {number} m */
  async #check(bench, program, m) {
    if (this.right.has(program) || this.wrong.has(program) || !this.#affords(m)) return;
    const start = performance.now();
    const right = await bench.isRight(program, m);
    if (right !== undefined) (right ? this.right : this.wrong).add(program);
    // An upper bound, until something has been timed.
    if (!this.heats.some(({ samples }) => samples.size)) this.#pace = { ms: performance.now() - start, m };
  }

  /** One more sample at each size. @param {Bench} bench @param {Heat} heat @param {number} program */
  async #sample(bench, heat, program) {
    const times = [];
    for (const [size, m] of heat.sizes.entries()) {
      if (!this.#affords(m)) return false;
      // All of a class's programs repeat equally often, so that the round trip weighs on each alike.
      let repeats = heat.repeats[size] ?? 1;
      let ms = await bench.time(program, m, repeats);
      while (!heat.repeats[size] && ms < SAMPLE_MS && repeats < MOST_REPEATS && this.#left > SAMPLE_MS) {
        repeats = Math.min(MOST_REPEATS, Math.ceil(repeats * Math.min(8, (1.5 * SAMPLE_MS) / ms)));
        ms = await bench.time(program, m, repeats);
      }
      // A first sample can be slow for other reasons, and then asks for too few.
      if (heat.repeats[size] && ms < SAMPLE_MS / 2 && repeats < MOST_REPEATS) {
        heat.repeats = [];
        heat.samples.clear();
        return true;
      }
      heat.repeats[size] = repeats;
      if (ms < Infinity) this.#pace = { ms: ms / repeats, m };
      times.push(ms / repeats);
    }
    heat.samples.set(program, [...(heat.samples.get(program) ?? []), times]);
    return true;
  }

  /** Gives each of a class's programs that could still win a turn. @param {Bench} bench @param {Heat} heat */
  async #round(bench, heat) {
    const largest = Math.max(...heat.sizes);
    const best = Math.min(...heat.candidates.map((program) => costOf(heat, program)));
    let busy = false;
    for (const program of heat.candidates) {
      if (!this.programs.ready.has(program) || !this.programs.fits(program, largest)) continue;
      await this.#check(bench, program, Math.min(largest, MOST_CHECKED_ROWS));
      const taken = heat.samples.get(program)?.length ?? 0;
      const beaten = taken >= LEAST_SAMPLES && costOf(heat, program) > 1.25 * best;
      if (!this.right.has(program) || beaten || taken >= ENOUGH_SAMPLES || !this.#affords(largest)) continue;
      if (await bench.reserve(largest)) busy = (await this.#sample(bench, heat, program)) || busy;
    }
    return busy;
  }

  /** @param {Heat} heat */
  #winner(heat) {
    const standing = heat.candidates.filter((program) => !this.wrong.has(program));
    const cost = (/** @type {number} */ p) => costOf(heat, p) * (p === standing[0] ? 1 : MARGIN);
    return cost(standing[0]) < Infinity ? standing.reduce((x, y) => (cost(y) < cost(x) ? y : x)) : null;
  }

  /** Each class's winner, or null where the budget did not reach. @param {boolean} software */
  async run(software) {
    const { layer, device } = this.programs;
    let compiled = false;
    const compiling = this.#compileAll().then(() => {
      compiled = true;
    });
    const bench = await Bench.open(this.programs);
    try {
      const weights = tensorsAt(layer, 1).filter(({ name }) => layer.sample.rotated.includes(name));
      const bytes = weights.reduce((sum, tensor) => sum + tensor.bytes, 0);
      const copies = software || !bytes ? 1 : Math.min(MOST_COPIES, PAST_ANY_CACHE_BYTES / bytes);
      if (this.#left > 0) await learnToWait(device);
      let going = this.#left > 0 && (await bench.load(copies));
      const heats = this.heats.filter(({ sizes }) => sizes.length);
      // Being right comes first: what is in use is checked before anything is timed.
      for (const { candidates, sizes } of going ? heats : []) {
        await this.#check(bench, candidates[0], Math.min(...sizes, MOST_CHECKED_ROWS));
      }
      while (going && this.#left > SAMPLE_MS) {
        const waiting = !compiled;
        let busy = false;
        for (const heat of heats) busy = (await this.#round(bench, heat)) || busy;
        if (!busy && waiting) await within(Math.min(50, this.#left), compiling);
        going = busy || waiting;
      }
    } finally {
      this.#ended = true;
      bench.destroy();
    }
    return this.heats.map((heat) => this.#winner(heat));
  }
}
