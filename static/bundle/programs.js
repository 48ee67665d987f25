/** One layer's programs on one device: which can run, their pipelines, and calls of them. */
/** @import { Params, Tensor } from "../engine/types.js" */
/** @import { Scratch } from "./scratch.js" */
/** @import { AdvisedLayer, Contents, Count, Layer } from "./types.js" */
/** @typedef {Record<string, any>} Rest N, K, the batch and the factors: the layer's own, unless they come with the call */
import { Cache } from "../engine/cache.js";
import { compileScoped, folded } from "../engine/webgpu/commands.js";
import { bindPass, checkedOperands } from "../runtime/webgpu.js";
import { largestBinding } from "./scratch.js";
import { joined } from "./shaders.js";

/** @param {unknown} value */
export const shown = (value) => (typeof value === "string" ? `"${value}"` : String(value));

/** @param {Count} count @param {number} m @param {Rest} rest */
export const countAt = (count, m, { n, k, batch }, split = 1) =>
  typeof count === "number" ? count : count(m, n, k, batch, split);

/** @param {Layer} layer @param {number} m @param {Rest} rest @returns {(Tensor & { least: number })[]} */
export const tensorsAt = (layer, m, rest = layer.fields) =>
  Object.values(layer.tensors).map((tensor) => {
    const { n, k, batch, turns } = rest;
    // An operand that is broadcast has fewer matrices.
    const own = {
      n,
      k,
      batch: (tensor.name === "a" ? turns?.[1] : tensor.name === "b" && turns?.[3]) || batch,
    };
    return {
      ...tensor,
      rows: countAt(tensor.rows, m, own),
      columns: countAt(tensor.columns, m, own),
      matrices: countAt(tensor.matrices, m, own),
      bytes: countAt(tensor.bytes, m, own),
      least: countAt(tensor.least ?? tensor.bytes, m, own),
    };
  });

/** @param {string} name of a feature of WGSL itself */
const isUnspoken = (name) => globalThis.navigator?.gpu?.wgslLanguageFeatures?.has(name) === false;

/** What an adapter lacks for a kernel on subgroup matrices, if anything. @param {Params} params @param {Record<string, any>} info */
function lackedFragment(
  { fragment_m, fragment_n, fragment_k, lanes, widen, pin },
  { subgroupMatrixConfigs, subgroupMinSize, subgroupMaxSize },
) {
  const [shape, type] = [`${fragment_m}x${fragment_n}x${fragment_k}`, widen ? "f32" : "f16"];
  const listed = [...(subgroupMatrixConfigs ?? [])].some(
    (c) => `${c.M}x${c.N}x${c.K}` === shape && c.componentType === type && c.resultComponentType === "f32",
  );
  const sized = (pin ? subgroupMinSize : subgroupMaxSize) <= lanes && lanes <= subgroupMaxSize;
  return fragment_m && !(listed && sized) && `${shape} matrices on subgroups of ${lanes}`;
}

export class Programs {
  #pipelines;
  /** By program. @type {Map<number, GPUComputePipeline[]>} */
  ready = new Map();
  /** Those that must not be used, and why. @type {Map<number, string>} */
  dropped = new Map();

  /**
   * @param {GPUDevice} device @param {object} info its adapter's @param {Contents} contents
   * @param {AdvisedLayer} layer
   * @param {Cache<string, GPUComputePipeline | Promise<GPUComputePipeline>>} pipelines by source and constants
   */
  constructor(device, info, contents, layer, pipelines = new Cache()) {
    this.device = device;
    this.info = info;
    this.contents = contents;
    this.layer = layer;
    this.#pipelines = pipelines;
  }

  /** @param {number} program */
  setting(program) {
    return this.contents.settings[program];
  }

  /** Why the device cannot run it, if it cannot. @param {number} program */
  obstacle(program) {
    const { features, language, limits, params, unfit } = this.setting(program);
    const feature = features.find((name) => !this.device.features.has(name)) ?? language?.find(isUnspoken);
    const limit = Object.keys(limits).find((name) => limits[name] > Reflect.get(this.device.limits, name));
    const need = feature ?? (limit ? `${limit} of ${limits[limit]}` : lackedFragment(params, this.info));
    return need ? `needs ${need}, which this device was not given` : (unfit ?? this.dropped.get(program));
  }

  /**
   * @param {number} program
   * @param {(pass: { source: string, constants: Record<string, number> }) => GPUComputePipeline | Promise<GPUComputePipeline>} make
   */
  #pipelinesOf(program, make) {
    const { fields, traits = {} } = this.layer;
    const {
      passes,
      baked,
      constants = { N: fields.n, K: fields.k, ...(baked && { M: baked }) },
    } = this.setting(program);
    return passes.map(({ source }) =>
      this.#pipelines.obtain(`${source} ${Object.values(constants)}`, () =>
        make({ source: joined(this.contents, source, traits), constants }),
      ),
    );
  }

  /** Whether it is now ready. One that fails to compile is dropped. @param {number} program */
  async compile(program) {
    try {
      const pipelines = this.#pipelinesOf(program, (pass) => compileScoped(this.device, pass));
      this.ready.set(program, await Promise.all(pipelines));
    } catch (error) {
      this.dropped.set(program, `did not compile: ${Object(error).message}`);
    }
    return this.ready.has(program);
  }

  /** The first that the device can run, once it is ready. @param {number[]} order */
  async compileFirst(order) {
    for (const program of order) {
      if (!this.obstacle(program) && (this.ready.has(program) || (await this.compile(program))))
        return program;
    }
  }

  /** The GPU waits for it in the caller's stead, and a fault is the device's to report. @param {number} program */
  compileAtOnce(program) {
    if (this.ready.has(program)) return;
    const pipelines = this.#pipelinesOf(program, ({ source: code, constants }) => {
      const compute = { module: this.device.createShaderModule({ code }), constants };
      return this.device.createComputePipeline({ layout: "auto", compute });
    });
    this.ready.set(program, Object(pipelines));
  }

  /** @param {number} program @param {Count} count @param {number} m @param {Rest} rest */
  #count(program, count, m, rest) {
    return countAt(count, m, rest, Number(this.setting(program).params.split_k));
  }

  /** @param {number} program @param {number} m @param {Rest} rest */
  scratchBytes(program, m, rest = this.layer.fields) {
    return Object.values(this.setting(program).scratch).map((bytes) => this.#count(program, bytes, m, rest));
  }

  /** @param {number} program @param {number} m @param {Rest} rest */
  fits(program, m, rest = this.layer.fields) {
    const roomy = () =>
      this.scratchBytes(program, m, rest).every((bytes) => bytes <= largestBinding(this.device));
    return Boolean(this.#count(program, this.setting(program).holds, m, rest)) && roomy();
  }

  /** Why no program can run at this M, if none can. @param {number} m @param {Rest} rest */
  refusal(m, rest = this.layer.fields) {
    const { mostRows } = this.layer;
    if (!Number.isInteger(m) || m < 1 || m > mostRows) {
      return `m must be a whole number from 1 to ${mostRows}, not ${shown(m)}`;
    }
    const [tensors, { elements }] = [tensorsAt(this.layer, m, rest), this.contents.general.most];
    const vast = tensors.find(({ matrices, rows, columns }) => matrices * rows * columns > elements);
    if (vast) return `${vast.name} would hold more than the ${elements} values that a tensor may`;
    const allowed = largestBinding(this.device);
    const large = tensors.find(({ bytes }) => bytes > allowed);
    return (
      large &&
      `${large.name} takes ${large.bytes} bytes at m = ${m}, and this device's maxStorageBufferBindingSize ` +
        `and maxBufferSize allow ${allowed}: pass requirements(adapter) to requestDevice. ` +
        "If you did, this GPU needs the product in slices"
    );
  }

  /** A call that gave these anew would be ignored, and so be wrong. @param {Record<string, any>} operands @param {string[]} names */
  checkUnchanged(operands, names) {
    const { fields } = this.layer;
    const name = names.find((each) => (operands?.[each] ?? fields[each]) !== fields[each]);
    if (name)
      throw new RangeError(
        `createMatmul set ${name} to ${fields[name]}, so a call cannot make it ${operands[name]}`,
      );
  }

  /** What binds operands to a program at these sizes. @param {number} program @param {number} m @param {Scratch} scratch @param {Rest} rest */
  plan(program, m, scratch, rest = this.layer.fields) {
    const { device, layer } = this;
    const { scratch: sizes, passes, baked, parts } = this.setting(program);
    const { n, k, batch, alpha, beta, turns = [1, batch, 1, batch] } = rest;
    const tensors = tensorsAt(layer, m, rest);
    /** @type {Record<string, GPUBuffer | GPUBufferBinding>} */
    const own = {};
    this.scratchBytes(program, m, rest).forEach((bytes, slot) => {
      own[Object.keys(sizes)[slot]] = scratch.range(slot, bytes);
    });
    // In the order of `OpenSizes`.
    if (parts)
      own.call = scratch.uniform(
        [m, n, k, batch, this.#count(program, parts, m, rest), ...turns],
        [alpha, beta],
      );
    else if (!baked) own.M = scratch.uniform([m]);
    const launches = passes.map(({ bindings, groups }) => ({
      bindings: bindings.filter((name) => name in own || name in layer.tensors),
      workgroups: folded(this.#count(program, groups, m, rest)),
    }));
    const pipelines = this.ready.get(program) ?? [];
    return (/** @type {Record<string, any>} */ operands) => {
      const resources = { ...own, ...checkedOperands(device, tensors, operands, false) };
      return pipelines.map((pipeline, index) => bindPass(device, pipeline, launches[index], resources));
    };
  }

  /** @param {number} program @param {number} m @param {Record<string, any>} operands @param {Scratch} scratch */
  bind(program, m, operands, scratch) {
    return this.plan(program, m, scratch)(operands);
  }
}
