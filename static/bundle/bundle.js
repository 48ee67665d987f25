/** What a bundle exports, made from its contents. */
/** @import { AdvisedLayer, Contents, Host, Store } from "./types.js" */
import { factsOf, picksAt } from "../crowd/lookup.js";
import { camelCase } from "../runtime/webgpu.js";
import { arrayMatmul } from "./arrays.js";
import { FreeMatmul } from "./free.js";
import { alignmentAt, alignmentsOf, checkFields, derived } from "./general.js";
import { Matmul } from "./matmul.js";
import { modelLoader } from "./model.js";
import { Programs } from "./programs.js";
import { readBytes } from "./read.js";
import { Scratch } from "./scratch.js";
import { USUAL_STORE } from "./store.js";
import { tfjsInstaller } from "./tfjs.js";

const BUFFER_LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize"];
const TUNING_FEATURE = "timestamp-query";
/** What `webgemm layers` and a run's results give beside a layer's fields. */
const NOT_FIELDS = ["m", "count", "names"];
/** @type {WeakMap<GPUDevice, Scratch>} */
const SCRATCHES = new WeakMap();

/** @param {Contents} contents @param {Record<string, any>} asked @returns {Record<string, any>} */
function fieldsOf({ defaults }, asked) {
  const given = Object.entries(asked)
    .filter(([name, value]) => value !== undefined && !NOT_FIELDS.includes(name))
    .map(([name, value]) => [camelCase(name), value]);
  return { ...defaults, ...Object.fromEntries(given) };
}

/**
 * The layer as the bundle was written for it, if it was, or else from the general part.
 * @param {Contents} contents @param {Record<string, any>} fields @param {Record<string, any>} facts
 * @returns {[Contents, AdvisedLayer]}
 */
function layerFor(contents, fields, facts) {
  const own = contents.layers.find((layer) =>
    Object.keys(fields).every((x) => layer.fields[x] === fields[x]),
  );
  if (own) {
    const advice = (/** @type {Record<string, any>} */ gpu) =>
      own.shapes.map((shapes) => shapes.flatMap((shape) => picksAt(contents, gpu, shape)));
    return [contents, { ...own, advice }];
  }
  const alignments = alignmentsOf(contents.general, fields);
  return derived(contents, Object.freeze(fields), alignments[alignmentAt(alignments, fields)], true, facts);
}

/** @param {Contents} contents */
export function openBundle(contents) {
  /** Older implementations give a device no `adapterInfo`. @type {GPUAdapterInfo | undefined} */
  let latestInfo;

  /** @param {GPUAdapter} adapter */
  function requirements(adapter) {
    if (!adapter?.limits) throw new TypeError("requirements needs a GPUAdapter, and this system gave none");
    latestInfo = adapter.info;
    const features = new Set([TUNING_FEATURE, ...contents.settings.flatMap((setting) => setting.features)]);
    const programs = [...contents.settings, ...contents.general.programs];
    const limits = [...BUFFER_LIMITS, ...programs.flatMap((program) => Object.keys(program.limits))];
    return {
      requiredFeatures: [...features].filter((name) => adapter.features.has(name)),
      requiredLimits: Object.fromEntries(limits.map((name) => [name, Reflect.get(adapter.limits, name)])),
    };
  }

  /** @param {GPUDevice} device @returns {Host} */
  function hostOf(device) {
    /** @type {Record<string, any>} */
    const info = device.adapterInfo ?? latestInfo ?? {};
    const { vendor, architecture, description, isFallbackAdapter: software } = info;
    const told = { vendor, architecture, device: info.device, description, renderer: description, software };
    const scratch = SCRATCHES.get(device) ?? new Scratch(device);
    SCRATCHES.set(device, scratch);
    return { device, info, contents, scratch, facts: factsOf(contents, told) };
  }

  /** @param {GPUDevice} device @param {Record<string, any>} layer @param {{ store?: Store }} options */
  async function createMatmul(device, layer = {}, { store = USUAL_STORE } = {}) {
    if (!device?.queue || Object(layer) !== layer)
      throw new TypeError("createMatmul needs a GPUDevice, then a layer");
    const fields = fieldsOf(contents, layer);
    checkFields(contents, fields);
    const host = hostOf(device);
    if (!fields.n || !fields.k) return FreeMatmul.create(host, fields);
    const { info, scratch, facts } = host;
    const programs = new Programs(device, info, ...layerFor(contents, fields, facts));
    const refusal = programs.refusal(1);
    if (refusal) throw new RangeError(refusal);
    const values = ["n", "k", ...Object.keys(contents.defaults)].map((name) => fields[name]);
    const key = [
      "webgemm",
      contents.id,
      values,
      info.vendor,
      info.architecture,
      info.device,
      info.description,
    ];
    return Matmul.create(programs, scratch, { facts, store, key: key.join(":") });
  }

  const layers = Object.freeze(contents.layers.map(({ fields }) => Object.freeze(fields)));
  const matmul = arrayMatmul(contents, hostOf, requirements);
  const [install, loadModel] = [tfjsInstaller?.(hostOf), modelLoader?.(contents, createMatmul)];
  return { createMatmul, install, layers, loadModel, matmul, read: readBytes, requirements };
}
