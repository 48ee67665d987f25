/** One layer on one device: a compiled program for each class of M. */
/** @import { Programs } from "./programs.js" */
/** @import { Scratch } from "./scratch.js" */
/** @import { Tuned } from "./store.js" */
/** @import { Store } from "./types.js" */
import { groupsOf } from "../crowd/lookup.js";
import { dispatchPasses } from "../runtime/webgpu.js";
import { keep, recall } from "./store.js";
import { Tuner } from "./tuner.js";

const USUAL_BUDGET_MS = 2000;
const WRONG = "gave a wrong answer on this device";
/** Past this, tuning a class takes more time and memory than it is likely to win, unless it is in use. */
const MOST_TUNED_ROWS = 2048;
/** Of a class's own advice, the rest is too far behind to repay compiling. */
const MOST_ADVISED = 6;

export class Matmul {
  #programs;
  #scratch;
  #setting;
  #advice;
  /** By group. @type {[number, number][][][] | undefined} */
  #othersAdvice;
  /** @type {number[]} */
  #picks = [];
  /** @type {Tuned | undefined} */
  #tuned;
  /** The latest M bound in each class. @type {number[]} */
  #bound = [];
  /** @type {Promise<unknown>} */
  #tuning = Promise.resolve();
  #destroyed = false;

  /**
   * @param {Programs} programs
   * @param {Scratch} scratch
   * @param {{ facts: Record<string, any>, store: Store, key: string }} setting
   */
  constructor(programs, scratch, setting) {
    this.#programs = programs;
    this.#scratch = scratch;
    this.#setting = setting;
    this.#advice = programs.layer.advice(setting.facts);
    this.layer = programs.layer.fields;
  }

  /** @param {ConstructorParameters<typeof Matmul>} parts */
  static async create(...parts) {
    const matmul = new Matmul(...parts);
    const [programs, scratch, { store, key }] = parts;
    const { spare } = programs.layer;
    const compiled = programs.compile(spare);
    await matmul.#adopt(await recall(store, key));
    if (!(await compiled)) throw new Error(`the simplest kernel ${programs.obstacle(spare)}`);
    scratch.users++;
    return matmul;
  }

  /** Picks and compiles, in parallel. @param {Tuned | undefined} tuned */
  async #adopt(tuned) {
    const programs = this.#programs;
    const { spare } = programs.layer;
    // Only tuning on this page can condemn the spare, so that a damaged store leaves something to run.
    for (const program of tuned?.wrong ?? []) {
      if (program !== spare && programs.setting(program)) programs.dropped.set(program, WRONG);
    }
    const picking = this.#advice.map(async (advised, place) => {
      const kept = tuned ? [...this.#candidates(place), spare].filter((x) => x === tuned.picks[place]) : [];
      return (await programs.compileFirst([...kept, ...advised.map(([each]) => each)])) ?? spare;
    });
    this.#picks = await Promise.all(picking);
    this.#tuned = tuned;
  }

  /** A class's own advice, then its neighbours' first choices, then other GPUs'. @param {number} place */
  #candidates(place) {
    const programs = this.#programs;
    const top = programs.layer.tops[place];
    const usable = (/** @type {number[][]} */ advised = []) =>
      advised
        .map(([program]) => program)
        .filter(
          (program) => !programs.obstacle(program) && [0, top].includes(programs.setting(program).baked),
        );
    const others = [this.#advice[place + 1], this.#advice[place - 1]];
    const elsewhere = this.#setting.facts.software ? [] : programs.contents.groups;
    this.#othersAdvice ??= elsewhere.map(({ facts }) => programs.layer.advice({ software: false, ...facts }));
    others.push(...this.#othersAdvice.map((advice) => advice[place]));
    return [
      ...new Set([
        ...usable(this.#advice[place]).slice(0, MOST_ADVISED),
        ...others.flatMap((x) => usable(x).slice(0, 1)),
      ]),
    ];
  }

  /** @param {number} m */
  #choose(m) {
    const programs = this.#programs;
    const refusal = this.#destroyed ? "this matmul has been destroyed" : programs.refusal(m);
    if (refusal) throw new RangeError(refusal);
    const { tops } = programs.layer;
    const place = tops.findIndex((top, index) => m <= top || index === tops.length - 1);
    const order = [...this.#picks.slice(place), programs.layer.spare];
    const program = order.find((each) => !programs.obstacle(each) && programs.fits(each, m));
    if (program === undefined) throw new Error(`every kernel for m = ${m} ${WRONG}`);
    return { place, program };
  }

  /** @param {{ m: number }} operands */
  bind(operands) {
    const m = operands?.m;
    const { place, program } = this.#choose(m);
    this.#programs.checkUnchanged(operands, ["n", "k", "batch", "alpha", "beta"]);
    const passes = this.#programs.bind(program, m, operands, this.#scratch);
    this.#bound[place] = m;
    return { dispatch: (/** @type {GPUComputePassEncoder} */ pass) => dispatchPasses(pass, passes) };
  }

  /** @param {number} m */
  explain(m) {
    const programs = this.#programs;
    const { place, program } = this.#choose(m);
    const { kernel, params } = programs.setting(program);
    const { tops } = programs.layer;
    const tuned = this.#tuned?.winners[place] === program;
    const advised = this.#advice[place];
    const rank = advised.findIndex(([each]) => each === program);
    const reason = programs.contents.reasons[advised[rank]?.[1]];
    const group = groupsOf(programs.contents, this.#setting.facts)[0].name;
    const passedOver = advised.slice(0, rank < 0 ? undefined : rank).flatMap(([each]) => {
      const cause =
        programs.obstacle(each) ?? (!programs.fits(each, m) && "needs too much scratch at this M");
      return cause ? [`A setting of ${programs.setting(each).kernel} that ranks higher ${cause}.`] : [];
    });
    const basis = tuned
      ? "The fastest right candidate when tuned on this device."
      : reason
        ? `Advised to the group ${group} for M = ${tops[place]}. ${reason.why}`
        : "A stand-in that this device can run at this M.";
    return {
      kernel,
      params: { ...params },
      why: [basis, ...new Set(passedOver)].join(" "),
      match: tuned ? "tuned" : (reason?.match ?? "default"),
      tuned,
      group,
      rows: [(tops[place - 1] ?? 0) + 1, place + 1 < tops.length ? tops[place] : programs.layer.mostRows],
      scratchBytes: programs.scratchBytes(program, m).reduce((sum, bytes) => sum + bytes, 0),
    };
  }

  /** The M at which a class is timed. @param {number} place */
  #sizes(place) {
    const { tops } = this.#programs.layer;
    const [top, below] = [tops[place], tops[place - 1] ?? 0];
    const known = top - below === 1 ? top : this.#bound[place];
    // Where tiles and their waves end is luck at any one M, so a wide class is timed at two.
    const spread = top - below > 32 ? [0.4, 0.9] : [0.5];
    const usual =
      top > MOST_TUNED_ROWS ? [] : spread.map((share) => Math.ceil(below + share * (top - below)));
    return (known ? [known] : usual).filter((m) => !this.#programs.refusal(m));
  }

  /** @param {{ budgetMs?: number, store?: Store, again?: boolean }} options */
  tune({ budgetMs = USUAL_BUDGET_MS, store = this.#setting.store, again = false } = {}) {
    const tuning = this.#tuning.then(() => this.#tune(budgetMs, store, again));
    this.#tuning = tuning.catch(() => {});
    return tuning;
  }

  /** @param {number} budgetMs @param {Store} store @param {boolean} again */
  async #tune(budgetMs, store, again) {
    if (!(Number.isFinite(budgetMs) && budgetMs >= 0)) {
      throw new RangeError(`budgetMs must be a number of milliseconds, not ${budgetMs}`);
    }
    if (this.#destroyed) throw new RangeError("this matmul has been destroyed");
    const programs = this.#programs;
    const { key, facts } = this.#setting;
    const start = performance.now();
    const wrong = () => [...programs.dropped.keys()].filter((each) => programs.dropped.get(each) === WRONG);
    const report = (/** @type {number} */ checked, /** @type {boolean} */ stored) => ({
      checked,
      wrong: wrong()
        .map((program) => programs.setting(program))
        .map(({ kernel, params }) => ({ kernel, params: { ...params } })),
      tuned: this.#picks.filter((program, place) => program === this.#tuned?.winners[place]).length,
      stored,
      elapsedMs: performance.now() - start,
    });
    const known = again ? undefined : await recall(store, key);
    if (known && known.budgetMs >= budgetMs) {
      await this.#adopt(known);
      return report(0, true);
    }

    const contests = this.#picks.map((pick, place) => {
      const field = [...new Set([pick, ...this.#candidates(place)])];
      return { sizes: this.#sizes(place), candidates: field.filter((each) => !programs.obstacle(each)) };
    });
    const tuner = new Tuner(programs, contests, budgetMs - (performance.now() - start));
    const found = await tuner.run(facts.software);
    for (const program of tuner.wrong) programs.dropped.set(program, WRONG);
    const winners = found.map((winner, place) => winner ?? this.#tuned?.winners[place] ?? null);
    this.#picks = contests.map(({ candidates }, place) => {
      const usable = candidates.filter((each) => programs.ready.has(each) && !programs.obstacle(each));
      // Once one of a class has been wrong, another is trusted only if it has been checked.
      const trusted = usable.find((each) => each === this.#picks[place] || tuner.right.has(each));
      return found[place] ?? trusted ?? programs.layer.spare;
    });
    // A tuning that timed nothing does not stand in for the next.
    const spentMs = winners.some((winner) => winner !== null) ? budgetMs : 0;
    this.#tuned = { budgetMs: spentMs, picks: this.#picks, winners, wrong: wrong() };
    const checked = tuner.right.size + tuner.wrong.size;
    return report(checked, checked > 0 && (await keep(store, key, this.#tuned)));
  }

  destroy() {
    if (!this.#destroyed) this.#scratch.release();
    this.#destroyed = true;
  }
}
