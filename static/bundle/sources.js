/** Unpacks the shaders, which `webgemm.bundles.packing` stores as changes to one another. */

/**
 * An entry starts with how far back its base is, or 0. Then a number copies that many of the base's lines, a
 * negative one skips them, and a string is new text.
 * @param {(number | string)[][]} sources
 * @param {number} index
 */
export function unpackSource(sources, index) {
  const chain = [index];
  while (sources[chain[0]][0]) chain.unshift(chain[0] - Number(sources[chain[0]][0]));
  /** @type {string[]} */
  let lines = [];
  for (const link of chain) {
    const base = lines;
    let at = 0;
    lines = sources[link].slice(1).flatMap((piece) => {
      if (typeof piece === "string") return piece.split("\n");
      at += Math.abs(piece);
      return piece > 0 ? base.slice(at - piece, at) : [];
    });
  }
  return lines.join("\n");
}
