/** Judges a change from times taken in turn, with and without it. */
import { summary } from "./trial.js";

/** The fewest whose range is a 95% interval of their median. */
const ROUNDS = 6;
/** Two builds of the same work differ by about this much, through code placement alone. */
const LEAST_DIFFERENCE = 1.02;

/**
 * The speed-up, and a verdict that needs its whole 95% interval to be clear of 1.
 * @param {() => Promise<number>} without gives a time
 * @param {() => Promise<number>} withIt
 * @param {number} [doubt] the share by which a coarse clock may be out
 */
export async function speedUp(without, withIt, doubt = 0) {
  const ratios = [];
  for (let round = 0; round < ROUNDS; round++) {
    // Each goes first in turn, so that drift falls on both alike.
    const [first, second] = round % 2 ? [withIt, without] : [without, withIt];
    const ratio = (await first()) / (await second());
    ratios.push(round % 2 ? 1 / ratio : ratio);
  }
  const found = summary(ratios, doubt);
  if (found.low > LEAST_DIFFERENCE) return { ...found, verdict: "helps" };
  return { ...found, verdict: found.high < 1 / LEAST_DIFFERENCE ? "hurts" : "no measurable difference" };
}
