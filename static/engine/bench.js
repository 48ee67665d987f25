/** The devices and inputs that a run's trials share. A lost device is opened afresh when next needed. */
/** @import { Environment, Executor, Problem, Program } from "./types.js" */
/** @import { Attention } from "./sampler.js" */
import { createChecker } from "./checker.js";
import { Clock } from "./clock.js";
import { messageOf, TrialFailure } from "./failure.js";
import { WebGlExecutor } from "./webgl/executor.js";
import { WebGpuExecutor } from "./webgpu/executor.js";

/** After a reset, a browser takes a moment to offer its GPU again. */
const REOPEN_DELAYS_MS = [0, 500, 2000];

/**
 * @typedef {{ executor: Executor & { description?: Record<string, any> }, clock: Clock }} Station
 * @typedef {Program | { api: "webgpu" | "webgl2" }} Need
 */

/** @param {Need} need */
const stationKey = (need) => (need.api === "library" ? need.module : need.api);

/** @param {Record<string, any> | undefined} description */
const deviceName = (description) =>
  [description?.renderer, description?.vendor, description?.architecture].join();

/** The browser's name and major version: enough to compare runs, and far less than the user agent. */
function browserName() {
  const agent = globalThis.navigator?.userAgent ?? "";
  const names = { Firefox: "Firefox", Edg: "Edge", Chrome: "Chromium", Version: "Safari" };
  for (const [token, name] of Object.entries(names)) {
    const version = agent.match(new RegExp(`${token}/(\\d+)`));
    if (version) return `${name} ${version[1]}`;
  }
  return "unknown";
}

export class Bench {
  /** @type {Map<string, Station>} */
  #stations = new Map();
  /** @type {Awaited<ReturnType<typeof createChecker>> | undefined} */
  #checker;
  #gpu;
  seed = 1;

  /** @param {{ attention: Attention, signal: AbortSignal, gpu?: GPU }} surroundings */
  constructor({ attention, signal, gpu = globalThis.navigator?.gpu }) {
    this.attention = attention;
    this.signal = signal;
    this.#gpu = gpu;
  }

  /** @param {Need} need @returns {Promise<Station["executor"]>} */
  async #open(need) {
    if (need.api === "library") return (await import(need.module)).open(need);
    return need.api === "webgpu" ? WebGpuExecutor.open(this.#gpu) : WebGlExecutor.open();
  }

  /** @param {Need} need @param {Station} lost */
  async #reopen(need, lost) {
    let cause = "";
    for (const delay of REOPEN_DELAYS_MS) {
      await new Promise((resolve) => setTimeout(resolve, delay));
      try {
        const executor = await this.#open(need);
        // After repeated resets a browser falls back to software, whose figures must not pass as the GPU's.
        if (deviceName(executor.description) === deviceName(lost.executor.description)) return executor;
        executor.close();
        cause = "the browser now offers a different device";
      } catch (thrown) {
        cause = messageOf(thrown);
      }
    }
    throw new TrialFailure("device-lost", `the GPU did not come back: ${cause}`);
  }

  /**
   * The executor and clock for a program, or for a bare `{ api }`.
   * @param {Need} need
   */
  async station(need) {
    this.signal.throwIfAborted();
    const known = this.#stations.get(stationKey(need));
    if (known && !known.executor.lost) return known;
    const executor = await (known ? this.#reopen(need, known) : this.#open(need));
    const station = { executor, clock: await Clock.calibrate(() => executor.idle(), executor.blocking) };
    this.#stations.set(stationKey(need), station);
    return station;
  }

  /**
   * Describes the very devices that will be timed.
   * @returns {Promise<Environment>}
   */
  async environment() {
    /** @type {Record<string, string>} */
    const missing = {};
    /** @param {"webgpu" | "webgl2"} api */
    const describe = async (api) => {
      try {
        const { executor, clock } = await this.station({ api });
        return { ...executor.description, idle_ms: clock.idleMs, clock_step_ms: clock.stepMs };
      } catch (thrown) {
        missing[api] = messageOf(thrown);
        return null;
      }
    };
    return {
      webgl: await describe("webgl2"),
      webgpu: await describe("webgpu"),
      missing,
      browser: browserName(),
    };
  }

  /** @param {Problem} problem */
  async checker(problem) {
    if (this.#checker?.key !== problem.key) {
      this.#checker = undefined; // Large inputs are freed before the next are made.
      this.#checker = await createChecker(problem, this.seed);
    }
    return this.#checker;
  }

  /**
   * Waits for `work`, but not past Stop or a deadline. The deadline starts again if the tab was hidden.
   * @template T
   * @param {Promise<T>} work
   * @param {number} seconds
   * @param {string} what names the work in the reason for a timeout
   * @returns {Promise<T>}
   */
  async within(work, seconds, what) {
    const over = new AbortController();
    /** @type {ReturnType<typeof setInterval> | undefined} */
    let timer;
    /** @type {Promise<never>} */
    const interrupted = new Promise((_, reject) => {
      let lapses = this.attention.lapses;
      timer = setInterval(async () => {
        await this.attention.visible();
        if (lapses === this.attention.lapses)
          reject(new TrialFailure("timeout", `${what} took over ${seconds} s`));
        lapses = this.attention.lapses;
      }, seconds * 1000);
      if (this.signal.aborted) reject(this.signal.reason);
      this.signal.addEventListener("abort", () => reject(this.signal.reason), { signal: over.signal });
    });
    try {
      return await Promise.race([interrupted, work]);
    } finally {
      clearInterval(timer);
      over.abort();
    }
  }

  close() {
    for (const { executor } of this.#stations.values()) executor.close();
    this.#stations.clear();
  }
}
