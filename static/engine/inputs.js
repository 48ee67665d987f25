/** Seeded inputs, as the bytes that a caller would store. */
/** @import { Inputs, Problem, Tensor } from "./types.js" */
import { encoded } from "./formats.js";

/** Sums of the exact inputs get at most this variance, which puts 2,048 over 45 deviations away. */
const EXACT_SUM_VARIANCE = 2048;
/** Past this ratio to alpha, beta * C would drown the product in f16, and the exact check leaves C zero. */
const LARGEST_EXACT_BETA = 64;
const DENSEST = 0.9;
const CHUNK = 2 ** 21;

/**
 * A stream of numbers in [0, 1): a Weyl sequence through MurmurHash3's finaliser.
 * @param {number} seed
 */
export function randomStream(seed) {
  const state = Int32Array.of(seed);
  return () => {
    state[0] += 0x9e3779b9;
    let bits = Math.imul(state[0] ^ (state[0] >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 8) / 2 ** 24;
  };
}

/**
 * Fills each tensor a chunk at a time, giving the page a turn between chunks so that Stop is heard.
 * @param {Problem} problem
 * @param {(chunk: Float32Array, tensor: Tensor, start: number) => void} fill
 */
async function filled({ tensors }, fill) {
  /** @type {Inputs} */
  const inputs = {};
  for (const tensor of Object.values(tensors)) {
    const values = new Float32Array(tensor.rows * tensor.columns);
    for (let start = 0; start < values.length; start += CHUNK) {
      if (start) await new Promise((resolve) => setTimeout(resolve));
      const chunk = values.subarray(start, start + CHUNK);
      // A kernel must not read an output, and must write all of it; NaN exposes either fault.
      if (tensor.role === "output") chunk.fill(Number.NaN);
      else fill(chunk, tensor, start);
    }
    inputs[tensor.name] = encoded(tensor, values);
  }
  return inputs;
}

/** Uniform in [-1, 1). @param {Problem} problem @param {number} seed */
export function floatInputs(problem, seed) {
  const random = randomStream(seed);
  return filled(problem, (chunk) => {
    for (let i = 0; i < chunk.length; i++) chunk[i] = 2 * random() - 1;
  });
}

/**
 * From {-1, 0, 1}, sparse enough that every sum is exact in any precision.
 * @param {Problem} problem
 * @param {number} seed
 * @param {(row: number, k: number) => number} [denseA] gives op(A) instead, which leaves B to be the sparser
 */
export function exactInputs(problem, seed, denseA) {
  const { alpha, beta, k } = problem.operation;
  const random = randomStream(~seed);
  const drowns = alpha !== 0 && Math.abs(beta / alpha) > LARGEST_EXACT_BETA;
  const sparse = Math.min(DENSEST, (EXACT_SUM_VARIANCE / k) ** (denseA ? 1 : 0.5));
  return filled(problem, (chunk, { name, role, columns, transposed }, start) => {
    if (denseA && name === "a") {
      for (let i = 0; i < chunk.length; i++) {
        const [row, column] = [Math.floor((start + i) / columns), (start + i) % columns];
        chunk[i] = transposed ? denseA(column, row) : denseA(row, column);
      }
      return;
    }
    const density = role === "input" ? sparse : drowns ? 0 : DENSEST;
    for (let i = 0; i < chunk.length; i++) {
      const draw = random();
      chunk[i] = Number(draw < density) - 2 * Number(draw < density / 2);
    }
  });
}
