/** @import { Job, WebGlProgram } from "../types.js" */
/** @import { WebGlExecutor } from "./executor.js" */
/** @import { Matrices } from "./matrices.js" */
import { instantiate } from "../../runtime/webgl.js";
import { LONGEST_SUBMIT_MS, submitSizes } from "../pacing.js";

/**
 * @param {WebGlExecutor} executor
 * @param {Matrices} matrices
 * @param {WebGlProgram} program
 * @param {WebGLProgram[]} linked
 * @returns {Job}
 */
export function webGlJob(executor, matrices, program, linked) {
  const { passes, destroy } = instantiate(executor.gl, program, linked);
  const main = passes.find((pass) => !pass.preparation) ?? passes[0];
  let pieces = 1;
  return {
    divisible: {
      units: main.bands,
      runShare: (share) =>
        executor.timeSubmits([share], () => {
          for (const pass of passes) pass.draw(matrices, 0, share);
        }),
      async split(count) {
        pieces = count;
      },
    },
    load: async (inputs) => executor.watched(() => matrices.select(inputs)),
    run(batch) {
      const wanted = passes.filter((pass) => !(batch.kernelOnly && pass.preparation));
      if (pieces === 1) {
        return executor.timeProducts(submitSizes(batch, LONGEST_SUBMIT_MS), () => {
          matrices.nextOutput();
          for (const pass of wanted) pass.draw(matrices);
        });
      }
      const draws = wanted.flatMap((pass) => {
        // Only the multiplying pass is long enough to need cutting.
        const count = pass === main ? pieces : 1;
        return Array.from({ length: count }, (_, piece) => ({
          pass,
          from: piece / count,
          to: (piece + 1) / count,
        }));
      });
      return executor.timeSubmits(Array.from({ length: batch.repeats }, () => draws).flat(), (draw) => {
        if (draw === draws[0]) matrices.nextOutput();
        draw.pass.draw(matrices, draw.from, draw.to);
      });
    },
    read: async () => executor.watched(() => matrices.read()),
    dispose: destroy,
  };
}
