/** What TensorFlow.js's two backends share. */
/** @import { Inputs, LibraryProgram, Params, Problem } from "../engine/types.js" */
import { Cache } from "../engine/cache.js";
import { decoded, mapTensors } from "../engine/formats.js";
import { shapeOf } from "./library.js";

/**
 * Its bundles put themselves on the global `tf`.
 * @param {LibraryProgram} program
 * @param {"webgpu" | "webgl"} backend
 * @returns {Promise<any>}
 */
export async function loadTfjs(program, backend) {
  const [core, plugin] = program.options.folders;
  await import(`${core}/0/tf-core.es2017.min.js`);
  await import(`${plugin}/0/tf-backend-${backend}.es2017.min.js`);
  const tf = Reflect.get(globalThis, "tf");
  tf.enableProdMode();
  return tf;
}

/** Only then does scaling an operand give the same bits as scaling the product. @param {number} factor */
const isPowerOfTwo = (factor) => Number.isInteger(Math.log2(Math.abs(factor)));

/**
 * One backend, with one operation's inputs resident in it.
 * A backend never frees the memory that it pools, so each operation gets a new one.
 */
export class Workspace {
  #tf;
  #name;
  #create;
  #key = "";
  /** @type {Cache<Inputs, Record<string, any>>} */
  #resident = new Cache();

  /** @param {any} tf @param {"webgpu" | "webgl"} name @param {() => any} create makes a backend */
  constructor(tf, name, create) {
    this.#tf = tf;
    this.#name = name;
    this.#create = create;
  }

  /**
   * The tensors move to the GPU in the first product that uses them, which is never timed, and stay there.
   * @param {Problem} problem
   * @param {Inputs} inputs
   */
  async select(problem, inputs) {
    const tf = this.#tf;
    if (this.#key !== problem.key) {
      this.#resident.clear();
      if (tf.findBackendFactory(this.#name)) tf.removeBackend(this.#name);
      const backend = this.#create();
      tf.registerBackend(this.#name, () => backend);
      this.#key = problem.key;
    }
    await tf.setBackend(this.#name);
    return this.#resident.obtain(inputs, () => ({
      ...mapTensors(problem, (each) =>
        each.role === "output" ? null : tf.tensor(decoded(each, inputs), shapeOf(each)),
      ),
      alpha: tf.scalar(problem.operation.alpha),
      beta: tf.scalar(problem.operation.beta),
    }));
  }
}

/**
 * One product, in as few passes as the set-up allows.
 * @param {any} tf
 * @param {Problem} problem
 * @param {Params} params
 * @param {Record<string, any>} resident
 */
export function product(tf, { operation: op, tensors }, params, { a, b, c, alpha, beta }) {
  return tf.tidy(() => {
    let [transposeA, transposeB] = [tensors.a.transposed, tensors.b.transposed];
    if (params.transpose === "first") {
      [a, b] = [transposeA ? tf.transpose(a) : a, transposeB ? tf.transpose(b) : b];
      transposeA = transposeB = false;
    }
    const kept = c && (op.beta === 1 ? c : tf.mul(c, beta));
    if (params.fused && isPowerOfTwo(op.alpha)) {
      if (op.alpha !== 1) [a, b] = op.m <= op.n ? [tf.mul(a, alpha), b] : [a, tf.mul(b, alpha)];
      return tf.fused.matMul({ a, b, transposeA, transposeB, bias: kept ?? undefined });
    }
    const sums = tf.matMul(a, b, transposeA, transposeB);
    if (kept && op.alpha === -1) return tf.sub(kept, sums);
    const scaled = op.alpha === 1 ? sums : tf.mul(sums, alpha);
    return kept ? tf.add(scaled, kept) : scaled;
  });
}
