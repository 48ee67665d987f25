/**
 * Shows a run as it goes. Drawing competes with the kernel being timed, so nothing here animates or runs on a
 * timer. Between two trials, when compiling and checking come next, the server is asked for a drawing; its answer
 * waits for the next such gap to be painted.
 */
/** @import { Run } from "../engine/types.js" */
import { announce, byId } from "./dom.js";
import { fetchDrawing, paint } from "./outcome.js";

const REDRAW_MS = 1000;
/** A long run, or a slow server, is asked less often. */
const REST_PER_MS_WAITED = 10;
/** The rounds of the finals report their share done, with a timed sample straight after. */
const WITHIN_STEP = / \(\d+%\)$/;
/** The bar is full only when the run is over. */
const MOST_SHOWN = 0.99;
const PAUSED = "Paused while this tab is hidden, where the GPU would run slower";

const bar = /** @type {HTMLProgressElement} */ (byId("progress-bar"));

export class LiveView {
  /** The run so far. @type {Run | undefined} */
  run;
  /** How long the run should take. @type {number | undefined} */
  seconds;
  /** The planner's latest word on the share done, and when it came. */
  #step = { share: 0, at: 0 };
  #pausedAt = 0;
  #label = "";
  #drawnResults = 0;
  #askAfter = 0;
  #unpainted = "";
  #labelledAt = 0;
  #title = document.title;

  constructor() {
    bar.value = 0;
    byId("progress-label").textContent = "Opening the GPU";
    this.#moveBar();
  }

  async #draw() {
    if (this.#unpainted) paint(this.#unpainted, "live");
    this.#unpainted = "";
    const count = this.run ? this.run.results.length + this.run.probes.length : 0;
    const asked = performance.now();
    if (!this.run || count === this.#drawnResults || asked < this.#askAfter) return;
    [this.#drawnResults, this.#askAfter] = [count, Number.POSITIVE_INFINITY];
    // A drawing that fails is only missed.
    this.#unpainted = await fetchDrawing(this.run, "live").catch(() => "");
    this.#askAfter = asked + Math.max(REDRAW_MS, REST_PER_MS_WAITED * (performance.now() - asked));
  }

  /** @param {Run} run */
  update(run) {
    this.run = run;
    this.#draw();
    this.#moveBar();
  }

  /** Between the planner's replies the bar keeps the pace promised, slowing as it nears the end. */
  #moveBar() {
    const { share, at } = this.#step;
    const elapsed = at && this.seconds ? (performance.now() - at) / 1000 / this.seconds : 0;
    const gained = (1 - share) * -Math.expm1(-elapsed / (1 - share));
    bar.value = Math.max(bar.value, Math.min(MOST_SHOWN, share + gained));
    byId("progress-share").textContent = `${Math.floor(100 * bar.value)}%`;
  }

  /** @param {string} label @param {number} share */
  progress(label, share) {
    if (!WITHIN_STEP.test(label)) {
      this.#step = { share, at: performance.now() };
      this.#draw();
    } else if (performance.now() - this.#labelledAt < REDRAW_MS) return;
    [this.#label, this.#labelledAt] = [label.replace(/(?<=\d)x(?=\d)/g, "×"), performance.now()];
    byId("progress-label").textContent = this.#label;
    this.#moveBar();
  }

  /** @param {boolean} paused */
  pause(paused) {
    if (paused) this.#pausedAt = performance.now();
    else this.#step.at += performance.now() - this.#pausedAt;
    byId("progress-label").textContent = paused ? PAUSED : this.#label;
    document.title = paused ? `Paused · ${this.#title}` : this.#title;
    announce(paused ? PAUSED : "Measuring again.");
  }

  close() {
    document.title = this.#title;
  }
}
