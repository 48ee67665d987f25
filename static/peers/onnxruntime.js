/** ONNX Runtime Web's WebGPU provider, with inputs and output bound to buffers ahead of time. */
/** @import { Job, LibraryProgram, Params, Tensor } from "../engine/types.js" */
/** @import { Matrices } from "../engine/webgpu/matrices.js" */
import { executorOn, freshCopy, operandsOf, shapeOf } from "./library.js";
import { elementType, outerSumModel, outputNames, productModel } from "./onnx-model.js";
import { RivalGpu } from "./webgpu.js";

const FLOATS_A_ROW = 1024;

/** @param {boolean} capture */
const sessionOptions = (capture) => ({
  // By default it waits on an error scope in every run. Ours stands around the whole batch instead.
  executionProviders: [{ name: "webgpu", validationMode: "wgpuOnly" }],
  enableGraphCapture: capture,
  preferredOutputLocation: "gpu-buffer",
  // The optimiser has nothing to improve here, and would merge a model's equal products into one.
  graphOptimizationLevel: "disabled",
  extra: { session: { disable_cpu_ep_fallback: "1" } },
});

/** The library and its device, which lasts as long as the allocating session does. */
class Runtime {
  #allocator;

  /** @param {LibraryProgram} program */
  static async open(program) {
    const build = "Suspending" in WebAssembly ? "ort.jspi.min.mjs" : "ort.webgpu.min.mjs";
    const ort = await import(freshCopy(program.options.folders[0]) + build);
    ort.env.wasm.numThreads = 1;
    ort.env.webgpu.powerPreference = "high-performance";
    ort.env.logLevel = "error";
    const allocator = await ort.InferenceSession.create(outerSumModel(), sessionOptions(false));
    // It cannot bind buffers on a device that it is handed. Its own has every feature and limit that it uses.
    return new Runtime(ort, allocator, new RivalGpu(program, await ort.env.webgpu.device));
  }

  /** @param {any} ort @param {any} allocator @param {RivalGpu} gpu */
  constructor(ort, allocator, gpu) {
    this.ort = ort;
    this.gpu = gpu;
    this.#allocator = allocator;
  }

  /**
   * A buffer that the library owns, as the output of an outer sum. It forgets any other buffer after
   * each run, though a captured graph goes on using it; this can go when it no longer does.
   * @param {number} bytes
   * @returns {Promise<{ gpuBuffer: GPUBuffer, dispose: () => void }>}
   */
  async allocate(bytes) {
    const rows = Math.ceil(bytes / (4 * FLOATS_A_ROW));
    const a = new this.ort.Tensor(new Float32Array(rows), [rows, 1]);
    const b = new this.ort.Tensor(new Float32Array(FLOATS_A_ROW), [1, FLOATS_A_ROW]);
    return (await this.#allocator.run({ a, b })).y;
  }
}

/**
 * @param {Runtime} runtime
 * @param {Matrices} matrices
 * @param {Params} params
 * @returns {Promise<Job>}
 */
async function newJob(runtime, matrices, params) {
  const { ort, gpu } = runtime;
  const { problem } = matrices;
  /** @param {Tensor} stored */
  const bind = async (stored) => {
    const owner = await runtime.allocate(stored.bytes);
    const tensor = ort.Tensor.fromGpuBuffer(owner.gpuBuffer, {
      dataType: elementType(stored),
      dims: shapeOf(stored),
    });
    return { name: stored.name, owner, tensor };
  };
  // A captured graph is tied to its buffers, so each set of inputs is copied into these.
  const output = await bind(problem.tensors.c);
  /** @type {(typeof output)[]} */
  const operands = [];
  for (const tensor of operandsOf(problem)) operands.push(await bind(tensor));
  const feeds = Object.fromEntries(operands.map(({ name, tensor }) => [name, tensor]));
  const fetches = Object.fromEntries(outputNames(params).map((name) => [name, output.tensor]));
  const session = await ort.InferenceSession.create(
    productModel(problem, params),
    sessionOptions(params.capture === 1),
  );
  const products = Number(params.products);

  return {
    load: (inputs) =>
      gpu.watched(async () => {
        const resident = matrices.select(inputs);
        for (const { name, owner } of [...operands, output]) gpu.engine.copy(resident[name], owner.gpuBuffer);
        await gpu.device.queue.onSubmittedWorkDone();
      }),
    async run({ repeats }) {
      // Whole runs only, so that the session that is checked is the one that is timed.
      const runs = Math.ceil(repeats / products);
      const { wallMs } = await gpu.timed(async () => {
        for (let run = 0; run < runs; run++) await session.run(feeds, fetches);
      });
      return { wallMs: (wallMs * repeats) / (runs * products), gpuMs: null };
    },
    read: () => gpu.watched(() => matrices.read(output.owner.gpuBuffer)),
    dispose() {
      if (gpu.engine.lost) return;
      session.release();
      for (const { owner } of [...operands, output]) owner.dispose();
    },
  };
}

/** @param {LibraryProgram} first */
export async function open(first) {
  const runtime = await Runtime.open(first);
  const { gpu } = runtime;
  return executorOn(gpu.engine, async (program, problem) => {
    const matrices = await gpu.engine.matricesFor(problem);
    return gpu.watched(() => newJob(runtime, matrices, program.options.params));
  });
}
