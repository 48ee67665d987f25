/** What a run's results say: who won, who tied, and by how much. Pure, and fit for a run in progress. */
/** @import { Result } from "../engine/types.js" */
import { median } from "../engine/stats.js";
import { assignments, operationName, RIVAL_NAMES } from "./format.js";

/** The ladder's first step is `naive` with other threads. */
const BASELINES = { webgpu: ["naive", "mygemm-1"], webgl2: "webgl-classic" };

/** @param {Result} result */
export const isOurs = (result) => result.api !== "native" && !(result.kernel in RIVAL_NAMES);

/** @param {Result} result */
export const isTimed = (result) => result.status === "ok" && Boolean(result.gflops);

/** @param {Result} result */
const settingOf = (result) => [result.kernel, ...assignments(result.params).sort()].join(" ");

/** @param {Result[]} results */
const fastestFirst = (results) => results.toSorted((x, y) => (y.gflops ?? 0) - (x.gflops ?? 0));

/** @param {Result[]} results @param {(result: Result) => string} keyOf */
export function grouped(results, keyOf) {
  /** @type {Map<string, Result[]>} */
  const groups = new Map();
  for (const result of results) {
    const key = keyOf(result);
    groups.get(key)?.push(result) ?? groups.set(key, [result]);
  }
  return [...groups.values()];
}

/** @param {Result[]} results @param {(result: Result) => string} keyOf */
const fastestOfEach = (results, keyOf) => grouped(fastestFirst(results), keyOf).map(([first]) => first);

/**
 * Our published figures. In an unfinished run, each kernel's best screening trial stands in where the
 * finals have not been held.
 * @param {Result[]} results
 * @param {boolean} finished
 * @returns {Result[][]} a list for each operation, fastest first
 */
export function standings(results, finished) {
  const ours = results.filter((result) => isOurs(result) && result.stage !== "sizing");
  const decided = new Set(ours.filter((result) => result.final).map((result) => result.part));
  const shown = ours.filter((r) => isTimed(r) && (r.final || !(finished || decided.has(r.part))));
  return grouped(shown, operationName).map((field) =>
    fastestOfEach(field, (result) => (result.final ? settingOf(result) : result.kernel)),
  );
}

/** The fastest in f32, since halves would flatter the GPU; failing that, in any precision. */
export function champion(/** @type {Result[][]} */ fields) {
  const winners = fastestFirst(fields.map(([winner]) => winner));
  return winners.find((winner) => winner.precision === "f32") ?? winners.at(0);
}

/** Published figures whose 95% intervals overlap. @param {Result} x @param {Result} y */
export const tied = (x, y) =>
  x.final &&
  y.final &&
  (x.gflops_low ?? 0) <= (y.gflops_high ?? 0) &&
  (y.gflops_low ?? 0) <= (x.gflops_high ?? 0);

/**
 * What the winner's gain is over: `naive` at its operation; else at another shape, since `quick` sizes each
 * API apart; else the classic WebGL2 kernel.
 * @param {Result} winner
 * @param {Result[][]} fields
 */
export function baselineOf(winner, fields) {
  const alike = fields.flat().filter((result) => result.precision === winner.precision);
  const here = alike.filter((result) => operationName(result) === operationName(winner));
  const naive = alike.filter((result) => BASELINES.webgpu.includes(result.kernel));
  const baseline =
    here.find((result) => naive.includes(result)) ??
    (naive.length === 1 ? naive[0] : here.find((result) => result.kernel === BASELINES.webgl2));
  return baseline === winner ? undefined : baseline;
}

/**
 * Each set of rivals that was timed together, with our fastest kernel on that same clock.
 * @param {Result[]} results
 */
export function matches(results) {
  const published = fastestFirst(results.filter((result) => isTimed(result) && result.final));
  const ours = published.filter(isOurs);
  const failed = results.filter((result) => result.status !== "ok");
  const rivals = [...published, ...failed].filter((result) => !isOurs(result));
  const order = (/** @type {Result} */ result) => results.findIndex(({ part }) => part === result.part);
  return grouped(rivals, (result) => result.part ?? operationName(result))
    .sort(([x], [y]) => order(x) - order(y))
    .map((field) => ({
      ours:
        ours.find((result) => result.part === field[0].part) ??
        ours.find((result) => operationName(result) === operationName(field[0])),
      rivals: grouped(field, (result) => result.kernel).map(([best]) => best),
    }));
}

/** The screening trials that led to a result, in order. @param {Result} result @param {Result[]} results */
export function searchFor(result, results) {
  const name = operationName(result);
  const screened = results.filter(
    (r) => isOurs(r) && !r.final && r.stage !== "sizing" && r.stage !== "drift",
  );
  return screened.filter((r) => operationName(r) === name);
}

/**
 * How far the speed of one fixed setting moved, as a signed share: the largest change among the drift trials,
 * or where there were none, between the halves of the winner's own samples.
 * @param {Result} winner
 * @param {Result[]} results
 * @returns {{ change: number, retimed: number } | undefined}
 */
export function driftOf(winner, results) {
  const timed = results.filter((result) => isTimed(result) && !result.final);
  const changes = timed
    .filter((result) => result.stage === "drift")
    .map((again) => {
      const first = timed.find((r) => r.part === again.part && settingOf(r) === settingOf(again));
      return (again.gflops ?? 0) / (first?.gflops ?? 1) - 1;
    });
  if (changes.length) {
    return { change: changes.reduce((x, y) => (Math.abs(y) > Math.abs(x) ? y : x)), retimed: changes.length };
  }
  const half = winner.samples_ms.length >> 1;
  if (!winner.final || !half) return undefined;
  const [early, late] = [winner.samples_ms.slice(0, half), winner.samples_ms.slice(half)];
  return { change: median(early) / median(late) - 1, retimed: 0 };
}
