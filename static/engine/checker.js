/** @import { Inputs, Job, Problem } from "./types.js" */
import { accuracyCheck, exactCheck } from "./check.js";
import { TrialFailure } from "./failure.js";
import { exactInputs, floatInputs } from "./inputs.js";
import { elementCheck, lowRankA } from "./low-rank.js";

/**
 * Both sets of inputs for a problem, with their checks. Every kernel and rival gets the same one.
 * @param {Problem} problem
 * @param {number} seed
 */
export async function createChecker(problem, seed) {
  const a = problem.linear ? null : lowRankA(problem, seed);
  const [exact, floats] = [await exactInputs(problem, seed, a?.at), await floatInputs(problem, seed)];
  const judgeExactly = a ? elementCheck(problem, exact, a) : exactCheck(problem, exact, seed);
  const errorOf = accuracyCheck(problem, floats, seed);

  /**
   * Runs both checks, and throws a TrialFailure if either fails.
   * @param {Job} job
   * @param {number} allowedError
   * @returns {Promise<number>} the error on the floats
   */
  async function verify(job, allowedError) {
    /** @param {Inputs} inputs */
    const product = async (inputs) => {
      await job.load(inputs);
      await job.run({ repeats: 1, productMs: 0 });
      return job.read();
    };
    judgeExactly(await product(exact));
    const error = errorOf(await product(floats));
    if (!Number.isFinite(error)) throw new TrialFailure("wrong", "C holds NaN or infinity");
    if (error > allowedError) {
      const reason = `error ${error.toExponential(1)} is over the ${allowedError.toExponential(0)} allowed`;
      throw new TrialFailure("wrong", reason, error);
    }
    return error;
  }
  return { key: problem.key, exact, floats, judgeExactly, verify };
}
