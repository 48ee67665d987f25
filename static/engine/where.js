/** Says where a wrong answer is wrong. */
/** @import { Problem } from "./types.js" */
import { rowsOf } from "./formats.js";

const TILES = [1, 2, 4, 8, 16, 32, 64, 128, 256];
const MOST_RANGES = 4;

/**
 * @typedef {object} Faults Each is a flag for every row, or column, of every matrix of the batch.
 * @property {(columns: number) => boolean[]} rows those with a wrong element in the first `columns`
 * @property {() => boolean[]} columns
 */

/** @param {Problem} problem @param {(at: number) => boolean} isWrong @returns {Faults} */
export function faultsAmong({ operation: { m, n }, tensors: { c } }, isWrong) {
  const firstWrong = new Float64Array(rowsOf(c)).fill(n);
  const columns = new Array(c.matrices * n).fill(false);
  for (let row = 0; row < firstWrong.length; row++) {
    for (let column = n - 1; column >= 0; column--) {
      if (!isWrong(row * n + column)) continue;
      firstWrong[row] = column;
      columns[Math.floor(row / m) * n + column] = true;
    }
  }
  return { rows: (limit) => Array.from(firstWrong, (column) => column < limit), columns: () => columns };
}

/** The places that are flagged, in order. @param {boolean[]} flags @param {(index: number) => number} placeOf */
function flagged(flags, placeOf) {
  const places = new Set(flags.flatMap((flag, index) => (flag ? [placeOf(index)] : [])));
  return [...places].sort((a, b) => a - b);
}

/** Such as "rows 3, 8-15". @param {string} noun @param {number[]} places */
function named(noun, places) {
  const starts = places.filter((place, i) => places[i - 1] !== place - 1);
  const ends = places.filter((place, i) => places[i + 1] !== place + 1);
  const ranges = starts
    .slice(0, MOST_RANGES)
    .map((start, i) => (start < ends[i] ? `${start}-${ends[i]}` : start));
  const more = starts.length > MOST_RANGES ? ` and on to ${places.at(-1)} (${places.length} in all)` : "";
  return `${noun}${places.length > 1 ? "s" : ""} ${ranges.join(", ")}${more}`;
}

/** What whole tiles of each size cover, most first. @param {number} size */
const covered = (size) => [...new Set(TILES.map((tile) => size - (size % tile)))].filter(Boolean);

/** The largest block of whole tiles that is right, if there is one. @param {Problem} problem @param {Faults} faults */
function rightInterior({ operation: { m, n } }, faults) {
  const blocks = covered(n).map((columns) => {
    const [firstWrong = m] = flagged(faults.rows(columns), (row) => row % m);
    return { rows: covered(m).find((rows) => rows <= firstWrong) ?? 0, columns };
  });
  const [best] = blocks.sort((a, b) => b.rows * b.columns - a.rows * a.columns);
  return best.rows ? best : null;
}

/**
 * @param {Problem} problem
 * @param {Faults} faults
 * @param {boolean} unwritten whether C holds NaN
 */
export function whereWrong(problem, faults, unwritten) {
  const { m, n } = problem.operation;
  const flags = faults.rows(n);
  const rows = flagged(flags, (row) => row % m);
  const columns = flagged(faults.columns(), (column) => column % n);
  const [fails, holds, was] = rows.length > 1 ? ["fail", "hold", "were"] : ["fails", "holds", "was"];
  const fault = unwritten ? `${holds} NaN or ${was} never written` : `${fails} the exact check`;
  const items = flagged(flags, (row) => Math.floor(row / m));
  const batch = problem.tensors.c.matrices > 1 ? ` of ${named("batch item", items)}` : "";
  const interior = rightInterior(problem, faults);
  const edges = interior
    ? `only edge tiles are wrong: the first ${interior.rows} by ${interior.columns} elements are right`
    : "not only edge tiles are wrong";
  return `${named("row", rows)} of C ${fault}, in ${named("column", columns)}${batch}; ${edges}`;
}
