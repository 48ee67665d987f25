/** Unpacks the parts that Python rendered, to the letter, and joins them. `webgemm.bundles.code` writes them. */
/** @import { Contents, Varied } from "./types.js" */

/** By a bundle's steps. @type {WeakMap<number[], string[]>} */
const SOURCES = new WeakMap();

/** @template T @param {Varied<T>} varied @param {Record<string, any>} traits */
export const chosen = ({ by, each }, traits) => each[by.map((name) => traits[name]).join()];

/** @param {Contents} contents */
export function allSources({ lines, steps }) {
  const known = SOURCES.get(steps);
  if (known) return known;
  const fresh = lines.split("\n");
  /** @type {string[]} */
  const all = [];
  for (let step = 0, taken = 0; step < steps.length; step += 3) {
    for (let line = 0; line < steps[step]; line++) all.push(fresh[taken++]);
    for (let line = 0; line < steps[step + 1]; line++) all.push(all[all.length - steps[step + 2]]);
  }
  const sources = all.join("\n").split("\n\n");
  SOURCES.set(steps, sources);
  return sources;
}

/** Undoes `_differenced`. @param {string} packed */
function restored(packed) {
  /** @type {Map<string, number[]>} */
  const before = new Map();
  const lines = packed.split("\n").map((line) => {
    const words = line.replace(/\d+/g, "0");
    const numbers = before.get(words) ?? [];
    before.set(words, numbers);
    let place = 0;
    return line.replace(/\d+/g, (digits) => {
      const code = Number(digits);
      numbers[place] = (numbers[place] ?? 0) + (code % 2 ? -(code + 1) : code) / 2;
      return String(numbers[place++]);
    });
  });
  return lines.join("\n").replaceAll("`", "0");
}

/**
 * With each hole, such as `#3#`, filled by the part for these traits.
 * @param {Contents} contents @param {number} source @param {Record<string, any>} traits
 * @returns {string}
 */
export function joined(contents, source, traits) {
  const part = (/** @type {string} */ hole) => chosen(contents.general.holes[Number(hole)], traits);
  return restored(allSources(contents)[source])
    .split("#")
    .map((piece, place) => (place % 2 ? joined(contents, part(piece), traits) : piece))
    .join("");
}
