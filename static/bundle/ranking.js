/** The general part's picks for some sizes. */
/** @import { Pick } from "../crowd/lookup.js" */
/** @import { Alignment, Contents, General, Sizes } from "./types.js" */
import { groupsOf, picksAt } from "../crowd/lookup.js";

/** The place in the table of the grid's shape that stands for these sizes. @param {General} general @param {Alignment} alignment @param {Sizes} sizes */
function shapeAt({ grid: { rows, columns, depths } }, alignment, { m, n, k, batch }) {
  /** @param {number[]} axis @param {(size: number, next: number) => boolean} takes */
  const along = (axis, takes) => axis.findIndex((size, at) => !axis[at + 1] || takes(size, axis[at + 1]));
  /** @param {number[]} axis @param {number} wanted */
  const nearest = (axis, wanted) => along(axis, (size, next) => wanted * wanted < size * next);
  // A batch fills a GPU as more of the longer side would.
  const [tall, wide] = m > n ? [m * batch, n] : [m, n * batch];
  const row = along(rows, (size) => tall <= size);
  return (
    alignment.shape + (row * columns.length + nearest(columns, wide)) * depths.length + nearest(depths, k)
  );
}

/** Whether times can be foreseen on this GPU. @param {object} table @param {Record<string, any>} facts */
export const isPaced = (table, facts) => groupsOf(table, facts).at(-1)?.paced;

/**
 * Those of the picks that the table lists in no order.
 * @param {Contents} contents as `derived` gives them @param {Record<string, any>} facts @param {Pick[]} picks
 */
export function pacedAmong(contents, facts, picks) {
  const { settings, reasons } = contents;
  if (!isPaced(contents, facts)) return [];
  return picks.filter(([program, reason]) => settings[program].paces && reasons[reason].match === "default");
}

/**
 * Best first, for the first shape's cell. How tiles fill a GPU changes within a cell, so picks that have paces are
 * put in order at these very shapes.
 * @param {Contents} contents as `derived` gives them @param {Record<string, any>} facts
 * @param {Alignment} alignment @param {Sizes[]} shapes
 */
export function picksFor(contents, facts, alignment, shapes) {
  const { general, settings } = contents;
  /** @param {number} program @param {Sizes} sizes */
  function cost(program, { m, n, k, batch }) {
    const { holds, paces, params } = settings[program];
    const at = /** @type {const} */ ([m, n, k, batch, Number(params.split_k)]);
    return holds(...at) ? general.cost(...at, Object(paces)) : Number.MAX_SAFE_INTEGER;
  }
  const picks = picksAt(contents, facts, shapeAt(general, alignment, shapes[0]));
  const costs = new Map(
    pacedAmong(contents, facts, picks).map((pick) => [
      pick,
      shapes.reduce((all, x) => all * cost(pick[0], x), 1),
    ]),
  );
  // What was measured on such a GPU stays ahead.
  return picks.sort((x, y) => (costs.get(x) ?? 0) - (costs.get(y) ?? 0));
}
