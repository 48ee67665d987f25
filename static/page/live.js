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
const WITHIN_STEP_REDRAW_MS = 3000;
const PAUSED = "Paused while this tab is hidden, where the GPU would run slower";

const bar = /** @type {HTMLProgressElement} */ (byId("progress-bar"));

export class LiveView {
  /** The run so far. @type {Run | undefined} */
  run;
  #label = "";
  #drawnResults = 0;
  #askAfter = 0;
  #unpainted = "";
  #labelledAt = 0;
  #title = document.title;

  constructor() {
    bar.value = 0;
    this.progress("Opening the GPU", 0);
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
  }

  /** @param {string} label @param {number} share */
  progress(label, share) {
    if (!WITHIN_STEP.test(label)) this.#draw();
    else if (performance.now() - this.#labelledAt < WITHIN_STEP_REDRAW_MS) return;
    [this.#label, this.#labelledAt] = [label.replace(/(?<=\d)x(?=\d)/g, "×"), performance.now()];
    bar.value = Math.max(bar.value, share);
    byId("progress-label").textContent = this.#label;
    byId("progress-share").textContent = `${Math.floor(100 * bar.value)}%`;
  }

  /** @param {boolean} paused */
  pause(paused) {
    byId("progress-label").textContent = paused ? PAUSED : this.#label;
    document.title = paused ? `Paused · ${this.#title}` : this.#title;
    announce(paused ? PAUSED : "Measuring again.");
  }

  close() {
    document.title = this.#title;
  }
}
