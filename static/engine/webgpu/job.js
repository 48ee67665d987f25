/** @import { BoundPass } from "../../runtime/webgpu.js" */
/** @import { Job, Problem, WebGpuProgram } from "../types.js" */
/** @import { WebGpuExecutor } from "./executor.js" */
import { dispatchPasses, instantiate } from "../../runtime/webgpu.js";
import { PLANNED_SUBMIT_MS, submitSizes } from "../pacing.js";

const GROUPS_PER_ROW = 65535;
/** Short products go out in small submits, so that encoding overlaps the GPU's work. */
const MOST_REPEATS_A_SUBMIT = 128;
/** A dispatch cannot start part-way, so a split product swaps this line of its shader for a uniform. */
const FIRST_GROUP = "const FIRST_GROUP = 0u;";

/** The arguments of `dispatchWorkgroups`. @param {number} groups */
export const folded = (groups, across = GROUPS_PER_ROW) => [
  Math.min(groups, across),
  Math.ceil(groups / across),
];

/** The same product, with each pass cut into about `count`. @param {WebGpuProgram} program @param {number} count */
function inPieces(program, count) {
  const uniforms = { ...program.uniforms };
  const passes = program.passes.flatMap((pass) => {
    const uniform = `@group(0) @binding(${pass.bindings.length}) var<uniform> FIRST_GROUP: u32;`;
    const source = pass.source.replace(FIRST_GROUP, uniform);
    const each = Math.min(GROUPS_PER_ROW, Math.ceil(pass.groups / count));
    return Array.from({ length: Math.ceil(pass.groups / each) }, (_, piece) => {
      const first = piece * each;
      uniforms[`from ${first}`] = [first];
      const groups = Math.min(each, pass.groups - first);
      return { ...pass, source, bindings: [...pass.bindings, `from ${first}`], groups, workgroups: [groups] };
    });
  });
  return { ...program, uniforms, passes };
}

/** @param {WebGpuExecutor} executor @param {WebGpuProgram} whole @param {Problem} problem @returns {Promise<Job>} */
export async function webGpuJob(executor, whole, problem) {
  let program = whole;
  const build = async () => {
    const pipelines = await Promise.all(program.passes.map((pass) => executor.pipeline(pass)));
    return executor.watched(() => instantiate(executor.device, program, pipelines));
  };
  const matrices = await executor.matricesFor(problem);
  let instance = await build();
  /** @type {BoundPass[]} */
  let bound = [];

  const divisible = {
    units: (whole.passes.find((pass) => !pass.preparation) ?? whole.passes[0]).groups,
    /** @param {number} share */
    runShare(share) {
      const counts = program.passes.map(({ groups }) => Math.max(1, Math.round(groups * share)));
      const shortened = bound.map((pass, index) => ({ ...pass, workgroups: folded(counts[index]) }));
      return executor.timeSubmits([shortened], dispatchPasses);
    },
    /** @param {number} count */
    async split(count) {
      instance.destroy();
      program = inPieces(whole, count);
      instance = await build();
    },
  };
  return {
    divisible: whole.passes.every(({ source }) => source.includes(FIRST_GROUP)) ? divisible : undefined,
    load: (inputs) =>
      executor.watched(async () => {
        bound = instance.bind(matrices.select(inputs)).passes;
        await executor.device.queue.onSubmittedWorkDone();
      }),
    run(batch) {
      const passes = bound.filter((_, index) => !(batch.kernelOnly && program.passes[index].preparation));
      if (program !== whole) {
        const pieces = Array.from({ length: batch.repeats }, () => passes).flat();
        return executor.timeSubmits(pieces, (pass, piece) => dispatchPasses(pass, [piece]));
      }
      const sizes = submitSizes(batch, PLANNED_SUBMIT_MS, MOST_REPEATS_A_SUBMIT);
      return executor.timeSubmits(sizes, (pass, repeats) => dispatchPasses(pass, passes, repeats));
    },
    read: () => executor.watched(() => matrices.read()),
    dispose: () => instance.destroy(),
  };
}
