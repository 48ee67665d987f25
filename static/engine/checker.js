/** @import { Inputs, Job, Problem } from "./types.js" */
import { accuracyCheck, exactCheck } from "./check.js";
import { TrialFailure } from "./failure.js";
import { exactInputs, floatInputs } from "./inputs.js";
import { elementCheck, lowRankA } from "./low-rank.js";

/** Both sets of inputs for a problem, with their checks. Every kernel and rival gets the same one. */
export class Checker {
  /** @param {Problem} problem @param {number} seed */
  static async create(problem, seed) {
    const a = problem.linear ? null : lowRankA(problem, seed);
    const exact = await exactInputs(problem, seed, a?.at);
    const judge = a ? elementCheck(problem, exact, a) : exactCheck(problem, exact, seed);
    return new Checker(problem, seed, exact, judge, await floatInputs(problem, seed));
  }

  /**
   * @param {Problem} problem @param {number} seed
   * @param {Inputs} exact @param {(output: Float32Array) => void} judgeExactly @param {Inputs} floats
   */
  constructor(problem, seed, exact, judgeExactly, floats) {
    this.key = problem.key;
    this.exact = exact;
    this.floats = floats;
    this.judgeExactly = judgeExactly;
    this.errorOf = accuracyCheck(problem, floats, seed);
  }

  /**
   * Runs both checks, and throws a TrialFailure if either fails.
   * @param {Job} job
   * @param {number} allowedError
   * @returns {Promise<number>} the error on the floats
   */
  async verify(job, allowedError) {
    /** @param {Inputs} inputs */
    const product = async (inputs) => {
      await job.load(inputs);
      await job.run({ repeats: 1, productMs: 0 });
      return job.read();
    };
    this.judgeExactly(await product(this.exact));
    const error = this.errorOf(await product(this.floats));
    if (!Number.isFinite(error)) throw new TrialFailure("wrong", "C holds NaN or infinity");
    if (error > allowedError) {
      const reason = `error ${error.toExponential(1)} is over the ${allowedError.toExponential(0)} allowed`;
      throw new TrialFailure("wrong", reason, error);
    }
    return error;
  }
}
