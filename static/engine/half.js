/** Conversions to and from IEEE half precision. Float16Array can replace them once Node's LTS has it. */

const SMALLEST_NORMAL = 2 ** -14;
const SUBNORMAL_STEP = 2 ** -24;
const EXPONENT_BIAS_GAP = 127 - 15;
const INFINITY = 0x7c00;
const NOT_A_NUMBER = 0x7e00;

export const VALUE_OF_BITS = Float32Array.from({ length: 2 ** 16 }, (_, bits) => {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * SUBNORMAL_STEP);
});

/**
 * Rounds to the nearest half.
 * @param {Float32Array} values
 * @returns {Uint16Array<ArrayBuffer>}
 */
export function toHalves(values) {
  const words = new Uint32Array(values.buffer, values.byteOffset, values.length);
  const halves = new Uint16Array(values.length);
  for (let i = 0; i < values.length; i++) {
    const size = Math.abs(values[i]);
    const bits = words[i] & 0x7fffffff;
    const rounded = ((bits + 0xfff + ((bits >> 13) & 1)) >>> 13) - (EXPONENT_BIAS_GAP << 10);
    const finite = size < SMALLEST_NORMAL ? Math.round(size / SUBNORMAL_STEP) : Math.min(rounded, INFINITY);
    halves[i] = Number.isNaN(size) ? NOT_A_NUMBER : ((words[i] >>> 16) & 0x8000) | finite;
  }
  return halves;
}

/** @param {Uint16Array} halves */
export function fromHalves(halves) {
  const values = new Float32Array(halves.length);
  for (let i = 0; i < halves.length; i++) values[i] = VALUE_OF_BITS[halves[i]];
  return values;
}
