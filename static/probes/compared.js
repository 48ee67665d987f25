/** Times the same work written two ways. */
/** @import { Bench } from "../engine/bench.js" */
/** @import { ProbeTask } from "../engine/types.js" */
import { inTurn, Trial } from "./trial.js";
import { speedUp } from "./verdict.js";

/** @param {ProbeTask} task @param {Bench} bench */
export function measure(task, bench) {
  return inTurn(task, bench, async () => {
    const plain = await Trial.open(task.options.without, bench, false);
    const tipped = await Trial.open(task.options.with, bench, false);
    // Both run at the size that suits the slower, so that neither's dispatch is long.
    await plain.fit();
    await tipped.fit();
    const { size } = plain.work < tipped.work ? plain : tipped;
    for (const trial of [plain, tipped]) if (trial.size !== size) trial.resize(size);
    const found = await speedUp(
      () => plain.sample(),
      () => tipped.sample(),
      plain.doubt + tipped.doubt,
    );
    await plain.check();
    await tipped.check();
    return { ...task.probe, ...found, timer: plain.timer };
  });
}
