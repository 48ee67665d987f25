/** Decides which timer to believe on one device, and how long a sample must be for it. */
/** @import { Elapsed } from "./types.js" */
import { median } from "./stats.js";

const SHORTEST_SAMPLE_MS = 20;
const CLOCK_STEPS_A_SAMPLE = 100;
/** A published wall-clock sample spans 100 idle waits where that takes no longer than this... */
const PATIENT_SAMPLE_MS = 200;
/** ...and this many in any case, for browsers that notice completion only every 100 ms. */
const FEWEST_IDLE_WAITS = { published: 25, screening: 8 };
/** A clock is coarse where a step and an idle wait, its grain, come to more than this. */
const COARSE_MS = 10;
/** When time is short, samples shrink to this many grains, or to a length that any budget can afford. */
const FEWEST_GRAINS = { published: 5, screening: 3, witness: 8 };
const AFFORDABLE_MS = { published: 250, screening: 50 };
/** Chromium's timestamps move in steps of 0.066 ms. Past this, a 20 ms sample would be off by over 1%. */
const COARSEST_STAMP_MS = 0.2;
/** So many readings share no large factor by chance. */
const READINGS_FOR_A_STEP = 10;
const FROZEN_AFTER_MS = 3000;
/** Beyond the idle wait, the two timers may differ by this share. A wrong unit differs by far more. */
const AGREEMENT = 0.1;
const AGREEMENTS_TO_TRUST = 2;
const DISAGREEMENTS_TO_DISTRUST = 4;
const IDLE_ROUND_TRIPS = 5;
/** Chromium looks for finished work this often, although it answers an empty round trip at once. */
const POLLING_MS = 2;

/** The smallest move of `performance.now()`, which browsers coarsen to as much as 100 ms. */
function wallClockStep() {
  const tick = () => {
    const [start, end] = [performance.now(), Date.now() + FROZEN_AFTER_MS];
    let now = start;
    while (now === start && Date.now() < end) now = performance.now();
    if (now === start) throw new Error("This browser's clock stands still, so nothing can be timed.");
    return now - start;
  };
  return median([tick(), tick(), tick()]);
}

/** Finds the step of a GPU's timer, as the greatest common divisor of its readings. */
export class StampStep {
  #ns = 0n;
  #readings = 0;

  /** @param {bigint} ns the time between any two stamps */
  note(ns) {
    if (ns <= 0n) return;
    this.#readings++;
    for (let rest = ns; rest; ) [this.#ns, rest] = [rest, this.#ns % rest];
  }

  get tooCoarse() {
    return this.#readings >= READINGS_FOR_A_STEP && Number(this.#ns) / 1e6 > COARSEST_STAMP_MS;
  }
}

export class Clock {
  /** @type {"unproven" | "trusted" | "distrusted"} */
  #timestamps = "unproven";
  #agreements = 0;
  #disagreements = 0;
  /** When this device last finished a timed batch. */
  busyAt = Number.NEGATIVE_INFINITY;

  /**
   * @param {number} stepMs
   * @param {number} idleMs how long a round trip to the GPU takes with no work
   * @param {number} [leastIdleMs] the same at best, so that a busy moment does not pass for a coarse clock
   */
  constructor(stepMs, idleMs, leastIdleMs = idleMs) {
    this.stepMs = stepMs;
    this.idleMs = idleMs;
    this.grainMs = stepMs + idleMs;
    this.coarse = stepMs + leastIdleMs > COARSE_MS;
  }

  /**
   * @param {() => Promise<void>} roundTrip
   * @param {boolean} [blocking] whether the wait for the GPU blocks, and so ends the moment its work does
   */
  static async calibrate(roundTrip, blocking = false) {
    await roundTrip();
    const waits = [];
    while (waits.length < IDLE_ROUND_TRIPS) {
      const start = performance.now();
      await roundTrip();
      waits.push(performance.now() - start);
    }
    const idleMs = Math.max(median(waits), blocking ? 0 : POLLING_MS);
    return new Clock(wallClockStep(), idleMs, Math.min(...waits));
  }

  get settled() {
    return this.#timestamps !== "unproven";
  }

  /** @returns {"timestamp" | "wall"} */
  get timer() {
    return this.#timestamps === "trusted" ? "timestamp" : "wall";
  }

  /**
   * How long a sample must be: as long as this clock deserves, or failing that as long as the budget affords.
   * @param {"timestamp" | "wall"} timer
   * @param {boolean} published
   */
  sampleMs(timer, published, affordableMs = Number.POSITIVE_INFINITY) {
    // Chrome's timestamps move in steps of 0.066 ms, so 20 ms spans 300 of them.
    if (timer === "timestamp") return SHORTEST_SAMPLE_MS;
    const kind = published ? "published" : "screening";
    const deserved = Math.max(
      SHORTEST_SAMPLE_MS,
      CLOCK_STEPS_A_SAMPLE * this.stepMs,
      published ? Math.min(100 * this.idleMs, PATIENT_SAMPLE_MS) : 0,
      FEWEST_IDLE_WAITS[kind] * this.idleMs,
    );
    const grains = FEWEST_GRAINS[this.settled ? kind : "witness"];
    return Math.min(deserved, Math.max(affordableMs, AFFORDABLE_MS[kind], grains * this.grainMs));
  }

  /** The work in a wall time. Where the wait for completion is long, on average half of it follows the work. @param {number} wallMs */
  workMs(wallMs) {
    return this.coarse ? Math.max(wallMs - this.idleMs / 2, this.stepMs / 2) : wallMs;
  }

  /** How far a reading may lie from the truth, either way. @param {"timestamp" | "wall"} timer */
  doubtMs(timer) {
    return timer === "timestamp" ? COARSEST_STAMP_MS / 2 : this.stepMs + this.idleMs / 2;
  }

  /**
   * Weighs one full-length batch as evidence for or against the GPU's timestamps.
   * @param {Elapsed} elapsed
   * @returns {boolean} whether its timestamps agree with the wall clock
   */
  witness({ wallMs, gpuMs }) {
    if (gpuMs === null) this.#timestamps = "distrusted";
    if (gpuMs === null || this.#timestamps === "distrusted") return false;
    const latest = wallMs * 1.01 + this.stepMs + 0.2;
    const earliest = wallMs * (1 - AGREEMENT) - 2 * this.idleMs - this.stepMs - 1;
    const agrees = gpuMs > 0 && gpuMs >= earliest && gpuMs <= latest;
    this.#disagreements = agrees ? 0 : this.#disagreements + 1;
    this.#agreements += Number(agrees);
    if (this.#disagreements >= DISAGREEMENTS_TO_DISTRUST) this.#timestamps = "distrusted";
    else if (this.#agreements >= AGREEMENTS_TO_TRUST) this.#timestamps = "trusted";
    return agrees;
  }
}
