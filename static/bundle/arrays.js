/** `matmul` on arrays: it reads its arguments as NumPy would, and owns a device. */
/** @import { Job } from "./slices.js" */
/** @import { Contents, Host } from "./types.js" */
import { within } from "../engine/waits.js";
import { requestAdapter } from "../engine/webgpu/device.js";
import { checkFields } from "./general.js";
import { productOf, sizeOf } from "./products.js";
import { allSources } from "./shaders.js";
import { Slicer } from "./slices.js";

const OPTIONS = ["transA", "transB", "alpha", "bias", "activation", "device"];
/** A wait can fail a moment before the device says that it is lost. */
const LOSS_NOTICE_MS = 250;

/** A copy, since the caller may fill its array again before the product is done. @param {string} name @param {any} values */
function floatsOf(name, values) {
  if (values instanceof Float32Array) return new Float32Array(values);
  const listed = Array.isArray(values) || (ArrayBuffer.isView(values) && "length" in values);
  if (!listed || Object(values).findIndex((/** @type {unknown} */ x) => typeof x !== "number") >= 0) {
    throw new TypeError(`${name} must be a Float32Array, or a flat array of numbers`);
  }
  return new Float32Array(Object(values));
}

/** @param {string} name @param {any} operand */
function operandOf(name, operand) {
  const { data, shape } = Object(operand);
  if (!Array.isArray(shape))
    throw new TypeError(`${name} must be { data, shape }, with an array for its shape`);
  if (!shape.length || !Array.from(shape).every((size) => Number.isInteger(size) && size >= 0)) {
    throw new RangeError(`the shape of ${name} must be one or more whole numbers, not [${shape.join(", ")}]`);
  }
  const values = floatsOf(`the data of ${name}`, data);
  if (values.length !== sizeOf(shape)) {
    const said = `[${shape.join(", ")}] holds ${sizeOf(shape)} values`;
    throw new RangeError(`the shape of ${name}, ${said}, and its data has ${values.length}`);
  }
  return { values, shape: /** @type {number[]} */ (shape), isVector: shape.length === 1 };
}

/** @param {Contents} contents @param {unknown} left @param {unknown} right @param {Record<string, any>} options */
function jobOf(contents, left, right, options) {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new TypeError(`matmul has no option ${unknown}: it takes ${OPTIONS.join(", ")}`);
  const { transA = false, transB = false, alpha = 1, activation = "none", bias = null } = options;
  const [a, b] = [operandOf("a", left), operandOf("b", right)];
  const fields = { transA, transB, alpha, activation, bias: bias !== null };
  checkFields(contents, { ...contents.defaults, ...fields });
  // A vector has no transpose. It stands as one row of A, or as one row of a transposed B.
  fields.transA &&= !a.isVector;
  fields.transB ||= b.isVector;
  const [ofA, ofB] = [a, b].map(({ shape, isVector }) => (isVector ? [1, ...shape] : shape));
  const product = productOf(ofA, ofB, fields.transA, fields.transB);
  if (typeof product === "string") {
    const said = (/** @type {number[]} */ shape, /** @type {boolean} */ turned) =>
      `[${shape.join(", ")}]${turned ? ", transposed" : ""}`;
    throw new RangeError(`cannot multiply ${said(a.shape, transA)} by ${said(b.shape, transB)}: ${product}`);
  }
  /** @type {Record<string, Float32Array>} */
  const arrays = { a: a.values, b: b.values, ...(fields.bias && { bias: floatsOf("bias", bias) }) };
  if (fields.bias && bias.length !== product.n) {
    throw new RangeError(`bias has ${bias.length} values, and the result has ${product.n} columns`);
  }
  const [m, n] = product.shape.slice(-2);
  const shape = [...product.shape.slice(0, -2), ...(a.isVector ? [] : [m]), ...(b.isVector ? [] : [n])];
  if (sizeOf(shape) && !product.k) {
    // An empty sum is 0 times 0, which then gets its bias and activation.
    product.k = 1;
    arrays.a = new Float32Array(product.a.count * product.m);
    arrays.b = new Float32Array(product.b.count * product.n);
  }
  return { shape, job: { product, fields, arrays } };
}

/**
 * @param {Contents} contents
 * @param {(device: GPUDevice) => Host} hostOf
 * @param {(adapter: GPUAdapter) => any} requirements
 */
export function arrayMatmul(contents, hostOf, requirements) {
  /** @type {WeakMap<GPUDevice, Slicer>} */
  const slicers = new WeakMap();
  /** @type {Promise<GPUDevice> | undefined} */
  let opening;
  /** @type {GPUDevice | undefined} */
  let owned;

  async function open() {
    const gpu = globalThis.navigator?.gpu;
    if (!gpu && !("isSecureContext" in globalThis)) {
      throw new Error(
        "There is no WebGPU here: Node needs navigator.gpu set from Dawn, and Deno --unstable-webgpu.",
      );
    }
    const { adapter } = await requestAdapter(gpu);
    const asked = adapter.requestDevice(requirements(adapter));
    // While the browser opens the device.
    allSources(contents);
    const device = await asked;
    device.lost.then(() => forget(device));
    owned = device;
    return device;
  }

  /** @param {GPUDevice} device */
  function forget(device) {
    if (owned === device) owned = opening = undefined;
  }

  /** A failure is not remembered. */
  function opened() {
    opening ??= open().catch((error) => {
      opening = undefined;
      throw error;
    });
    return opening;
  }

  /** @param {Job} job @param {GPUDevice | undefined} given @returns {Promise<Float32Array>} */
  async function run(job, given, again = !given) {
    const device = given ?? (await opened());
    const slicer = slicers.get(device) ?? new Slicer(hostOf(device));
    slicers.set(device, slicer);
    try {
      return await slicer.multiply(job);
    } catch (error) {
      // Its buffers may be the ones that the GPU had no room for.
      slicers.delete(device);
      const loss = await within(LOSS_NOTICE_MS, device.lost);
      if (!loss) throw error;
      if (!again)
        throw new Error(`the GPU device was lost: ${loss.message || loss.reason}`, { cause: error });
      forget(device);
      return run(job, given, false);
    }
  }

  /** @param {unknown} a @param {unknown} b @param {Record<string, any>} [options] */
  return async function matmul(a, b, options) {
    const { shape, job } = jobOf(contents, a, b, options ?? {});
    const device = options?.device ?? undefined;
    if (device && !device.queue) throw new TypeError("the option device must be a GPUDevice");
    return { data: sizeOf(shape) ? await run(job, device) : new Float32Array(0), shape };
  };
}
