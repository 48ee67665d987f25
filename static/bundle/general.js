/** Makes a layer, and its programs, for fields that the bundle was not written for. */
/** @import { Problem } from "../engine/types.js" */
/** @import { AdvisedLayer, Alignment, Contents, General, Layer, Program, Sizes } from "./types.js" */
import { countAt, shown, tensorsAt } from "./programs.js";
import { isPaced, picksFor } from "./ranking.js";
import { chosen } from "./shaders.js";

const SIZE_NAMES = ["m", "n", "k", "batch"];
const ALLOWED_ERROR_DEPTH = 8192;
/** Between these, the best tile changes so fast with M that a class is cut in two, where times can be foreseen. */
const HALVED = [32, 4096];
/** Where a class of M is judged. The first gives its cell. */
const WITHIN_A_CLASS = [1, 0.7, 0.45, 0.2];

/** Throws unless they suit the format. One that is undefined comes later. @param {General} general @param {Record<string, any>} sizes */
export function checkSizes({ formats, most }, sizes, required = SIZE_NAMES) {
  for (const name of SIZE_NAMES.filter((each) => sizes[each] !== undefined || required.includes(each))) {
    if (!Number.isInteger(sizes[name]) || sizes[name] < 1 || sizes[name] > most.size) {
      throw new RangeError(
        `${name} must be a whole number from 1 to ${most.size}, not ${shown(sizes[name])}`,
      );
    }
  }
  const { k, weights } = sizes;
  const { multiple } = formats[weights];
  if (k % multiple)
    throw new RangeError(`weights ${weights} need k to be a multiple of ${multiple}, not ${k}`);
}

/** Throws unless they are an operation of a format that the bundle holds. @param {Contents} contents @param {Record<string, any>} fields */
export function checkFields({ general, defaults, choices }, fields) {
  for (const [name, value] of Object.entries(fields)) {
    const kind = typeof defaults[name];
    if (SIZE_NAMES.includes(name)) continue;
    if (!(name in defaults))
      throw new TypeError(`a layer has no ${name}: it has n, k, ${Object.keys(defaults).join(", ")}`);
    const allowed = kind === "boolean" ? [false, true] : choices[name];
    if (
      allowed ? !allowed.includes(value) : !(typeof value === kind && Math.abs(value) <= general.most.factor)
    ) {
      const wanted = allowed ? `one of ${allowed.join(", ")}` : `a number within ±${general.most.factor}`;
      throw new RangeError(`${name} must be ${wanted}, not ${shown(value)}`);
    }
  }
  const { weights, precision, transA, transB, block, zeroPoints } = fields;
  const format = general.formats[weights];
  if (!format) {
    const held = Object.keys(general.formats).join(", ");
    throw new RangeError(
      `this bundle holds only ${held} weights, not ${weights}: write one with --weights ${weights}`,
    );
  }
  const misfit =
    (!format.precisions[precision] && `precision ${precision}`) ||
    (!format.layouts[`${transA},${transB}`] && "transB, since their format fixes their layout") ||
    (!format.blocked && block !== defaults.block && "block") ||
    (!format.tensors.zero_points && zeroPoints && "zeroPoints");
  if (misfit) throw new RangeError(`${weights} weights take no ${misfit}`);
  checkSizes(general, fields, []);
}

/** A product takes the first that fits it. @param {General} general @param {Record<string, any>} fields */
export const alignmentsOf = ({ formats }, { weights, transA, transB }) =>
  formats[weights].layouts[`${transA},${transB}`];

/** @param {Alignment[]} alignments @param {Record<string, any>} sizes */
export const alignmentAt = (alignments, { n, k }) =>
  alignments.findIndex((each) => n % each.n === 0 && k % each.k === 0);

/** What `Problem.of` gives for the layer with few rows and columns. @param {General} general @param {Layer} layer @returns {Problem} */
function sampleOf({ sample, allowedErrors }, layer) {
  const { alpha, beta, bias, activation, k, weights } = layer.fields;
  const [m, n, batch] = [
    sample.m,
    Math.min(layer.fields.n, sample.n),
    Math.min(layer.fields.batch, sample.batch),
  ];
  const { precision } = Object(layer.traits);
  const tensors = tensorsAt(layer, m, { n, k, batch });
  const variance = (alpha ** 2 * k) / 9 + (beta ** 2 + bias) / 3;
  const linear = activation === "none";
  return Object({
    operation: { ...layer.fields, m, n, batch, precision },
    tensors: Object.fromEntries(tensors.map((tensor) => [tensor.name, tensor])),
    linear,
    rotated:
      weights === "dense" ? [] : ["b", "scales", "zero_points"].filter((name) => name in layer.tensors),
    allowed_error: allowedErrors[precision] * Math.sqrt(Math.max(1, k / ALLOWED_ERROR_DEPTH)),
    typical_norm: (linear ? 1 : 0.5) * Math.sqrt(batch * m * n * variance) || 1,
  });
}

/**
 * The bundle's contents as they would be if it had been written for this one layer.
 * @param {Contents} contents @param {Record<string, any>} fields @param {Alignment} alignment
 * @param {boolean} given whether N and K are among the fields for good, so that shaders take them as constants
 * @param {Record<string, any>} [gpu] its facts
 * @returns {[Contents, AdvisedLayer]}
 */
export function derived(contents, fields, alignment, given, gpu = {}) {
  const { general } = contents;
  const { n, k, batch } = fields;
  const format = general.formats[fields.weights];
  const traits = {
    ...fields,
    given,
    precision: format.precisions[fields.precision],
    beta: fields.beta !== 0,
  };
  const every = Object.entries(format.tensors).map(([name, tensor]) => [name, chosen(tensor, traits)]);
  const tensors = Object.fromEntries(every.filter(([, tensor]) => tensor));

  /** @type {Program[]} */
  const settings = general.settings.map(({ form, split, wrong_on }, place) => {
    const { kernel, params } = general.forms[form];
    const spare = place === general.spare;
    const program = general.programs[spare ? alignment.spare : (alignment.programs[form] ?? alignment.spare)];
    // With nothing staged, the spare is right with no whole step of K too.
    const holds = spare ? () => 1 : form in alignment.programs ? program.holds : () => 0;
    return {
      ...program,
      kernel,
      params: { ...general.kernels.find(({ name }) => name === kernel)?.defaults, ...params, split_k: split },
      paces: general.paces[Number(program.paces)],
      features: [],
      baked: 0,
      wrong_on,
      holds,
      unfit: given && !holds(1, n, k, batch, split) ? "does not suit this N and K" : undefined,
      constants: Object(
        given ? { N: n, K: k, BATCH: batch, SPLIT: countAt(program.parts ?? 1, 1, fields, split) } : {},
      ),
    };
  });

  const { most, grid } = general;
  const mostRows = given
    ? Math.min(most.size, Math.floor(most.elements / batch / Math.max(n, k)) || 1)
    : most.size;
  const isHalved = (/** @type {number} */ top) =>
    given && top >= HALVED[0] && top <= HALVED[1] && isPaced(general, gpu);
  const rows = grid.rows.flatMap((top) => (isHalved(top) ? [0.75 * top, top] : top));
  const tops = [...new Set(rows.map((top) => Math.min(top, mostRows)))];
  const own = { ...contents, ...general, settings };
  /** @param {number} top @param {number} below */
  const shapesIn = (top, below = 0) =>
    WITHIN_A_CLASS.map((share) => ({ m: Math.ceil(below + share * (top - below)), n, k, batch }));
  /** @param {Record<string, any>} facts */
  const advice = (facts) =>
    tops.map((top, place) => picksFor(own, facts, alignment, shapesIn(top, tops[place - 1])));
  const layer = Object({ fields, traits, tensors, mostRows, tops, advice, spare: general.spare });
  if (given) layer.sample = sampleOf(general, layer);
  return [own, layer];
}
