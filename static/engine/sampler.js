/** Takes timing samples of one piece of work, resizing the batch after each. */
/** @import { Clock } from "./clock.js" */
/** @import { Batch, Elapsed } from "./types.js" */
import { TrialFailure } from "./failure.js";

/** Batches aim this far past the shortest sample, so that few fall short and are taken again. */
const HEADROOM = 1.2;
/** One lucky reading must not size a batch that then runs for seconds. */
const FASTEST_GROWTH = 16;
/** No GPU finishes this many dispatches inside one sample, or each ms of a long one: the work is not being done. */
const MOST_REPEATS = 2 ** 20;
const MOST_REPEATS_A_MS = 4000;
const STEADY_WITHIN = 0.03;
/** Warming ends here even if the clocks are still moving; interleaving shares out what is left. */
const LONGEST_WARM_UP_MS = { published: 400, screening: 60 };
/**
 * A GPU left idle this long drops its clock (an H200 from 1,980 to 345 MHz), and climbs back in plateaus
 * that each look steady. So after such a rest, warming lasts a fixed time whatever the samples say.
 */
const COLD_AFTER_MS = { published: 500, screening: 1500 };
const COLD_WARM_UP_MS = 500;

/**
 * @typedef {object} Attention
 * @property {() => Promise<void>} visible resolves once the page is in view
 * @property {number} lapses how often the page has gone out of view
 */

export class Sampler {
  #run;
  #clock;
  #options;
  #repeats = 1;
  /** The longest that one product can have taken, by which submits are kept short. */
  #atMostMs;
  /** How far the clock may have put the latest sample from the truth. */
  doubtMs = 0;

  /**
   * @param {(batch: Batch) => Promise<Elapsed>} run
   * @param {Clock} clock
   * @param {{ productMs: number, published: boolean, wallClock?: boolean, attention: Attention,
   *   affordableMs?: number }} options `affordableMs` is the longest sample that the budget has room for
   */
  constructor(run, clock, options) {
    this.#run = run;
    this.#clock = clock;
    this.#options = options;
    this.#atMostMs = options.productMs;
  }

  get timer() {
    return this.#options.wallClock ? "wall" : this.#clock.timer;
  }

  /** Runs until two samples in a row agree and the timer is chosen. */
  async warmUp() {
    const { published, affordableMs = Number.POSITIVE_INFINITY } = this.#options;
    // A coarse clock's batches are long enough to warm the GPU themselves.
    if (this.#clock.coarse && affordableMs < this.#clock.sampleMs("wall", published)) return;
    const kind = published ? "published" : "screening";
    const cold = performance.now() - this.#clock.busyAt > COLD_AFTER_MS[kind];
    const earliest = performance.now() + (cold ? COLD_WARM_UP_MS : 0);
    const end = earliest + LONGEST_WARM_UP_MS[kind];
    for (let previous = Number.NaN; ; ) {
      const ms = await this.sample();
      const steady = Math.abs(ms / previous - 1) < STEADY_WITHIN && performance.now() >= earliest;
      const done = steady || performance.now() > end;
      if (done && (this.#clock.settled || this.#options.wallClock)) return;
      previous = ms;
    }
  }

  /** The time of one product, from a batch that was long enough and ran in view. It was read from `timer`. */
  async sample() {
    const { attention, affordableMs, wallClock } = this.#options;
    const clock = this.#clock;
    for (;;) {
      await attention.visible();
      const [lapses, repeats, timer] = [attention.lapses, this.#repeats, this.timer];
      const elapsed = await this.#run({ repeats, productMs: this.#atMostMs });
      clock.busyAt = performance.now();
      if (attention.lapses !== lapses) continue;

      const longestMs = elapsed.wallMs + clock.stepMs;
      this.#atMostMs = longestMs / repeats;
      if (elapsed.gpuMs === null && !wallClock) clock.witness(elapsed);
      const wallMs = clock.workMs(elapsed.wallMs);
      const ms = timer === "timestamp" && elapsed.gpuMs ? Math.min(elapsed.gpuMs, longestMs) : wallMs;
      // Taking again only the readings that a coarse clock rounded down would bias the rest.
      const needed = this.#sampleMs(timer) - (clock.coarse && timer === "wall" ? clock.grainMs / 2 : 0);
      // Timestamps that read too low never fill a sample, so an overlong wall time is evidence too.
      const telling = ms >= needed || wallMs >= 2 * clock.sampleMs("wall", false, affordableMs) || ms <= 0;
      const agrees = telling && !wallClock && clock.witness(elapsed);
      const believed = timer === "wall" || agrees;
      this.#resize(repeats, believed || !telling ? ms : wallMs);
      if (believed && ms >= needed && timer === this.timer) {
        this.doubtMs = clock.doubtMs(timer) / repeats;
        return (timer === "timestamp" ? Number(elapsed.gpuMs) : ms) / repeats;
      }
    }
  }

  /** @param {"timestamp" | "wall"} timer */
  #sampleMs(timer) {
    return this.#clock.sampleMs(timer, this.#options.published, this.#options.affordableMs);
  }

  /** @param {number} repeats @param {number} ms */
  #resize(repeats, ms) {
    const wanted = this.#sampleMs(this.timer) * HEADROOM;
    this.#repeats = Math.min(Math.ceil(wanted / (ms / repeats)), repeats * FASTEST_GROWTH);
    if (this.#repeats > Math.max(MOST_REPEATS, wanted * MOST_REPEATS_A_MS)) {
      throw new TrialFailure(
        "wrong",
        `${repeats} products took ${ms.toFixed(1)} ms, so they cannot have run`,
      );
    }
  }
}
