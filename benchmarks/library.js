// The page's side of library.py. Times are by the wall clock, until the GPU has finished.
import { floatInputs } from "/static/engine/inputs.js";
import { identityOf } from "/static/engine/webgpu/device.js";
import { loadTfjs } from "/static/peers/tfjs.js";
import { deviceFor, operandsOn, ourSide, race, read } from "./bundles.js";
import { encoder } from "./encoder.js";

export { ourStep, peerStep, product } from "./bundles.js";

/** So that a call into ONNX Runtime weighs little. */
const PRODUCTS_A_SESSION = 8;
/** A library that does not pool its outputs holds them until the GPU has passed them. */
const PENDING_BYTES = 2 ** 30;

/** From before the import until the values are back. */
export async function firstMatmul({ url, size }) {
  const ones = { data: new Float32Array(size * size).fill(1), shape: [size, size] };
  const start = performance.now();
  const { data } = await (await import(url)).matmul(ones, ones);
  const ms = performance.now() - start;
  if (!data.every((value) => value === size)) throw new Error("the answer is wrong");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  return { ms, size, gpu: identityOf(adapter.info) };
}

let tfjs;

/** With its own device and its default settings, as an application has it. */
async function openTfjs(folders) {
  tfjs ??= (await loadTfjs({ options: { folders } }, "webgpu")).tf;
  if (!(await tfjs.setBackend("webgpu"))) throw new Error("TensorFlow.js found no WebGPU");
  return tfjs;
}

/** `during` may change the kernels, and gives what undoes that. */
function tfjsSide(tf, work, during = () => {}) {
  const backend = tf.backend();
  let output;
  return {
    device: backend.device,
    async run(count) {
      const undo = await during();
      for (let turn = 0; turn < count; turn++) {
        output?.dispose();
        output = work();
      }
      backend.endComputePassEncoder();
      if (backend.commandEncoder) backend.submitQueue();
      undo?.();
    },
    output: () => output.data(),
    dispose: () => output.dispose(),
  };
}

/** One installation for all samples, as a second would compile again. */
async function withAndWithout(url, tf, work) {
  const kernels = () => ["BatchMatMul", "_FusedMatMul"].map((name) => tf.getKernel(name, "webgpu"));
  const use = (list) => {
    for (const kernel of list) {
      tf.unregisterKernel(kernel.kernelName, "webgpu");
      tf.registerKernel(kernel);
    }
  };
  const theirs = kernels();
  const installed = await (await import(url)).install(tf);
  const ours = kernels();
  use(theirs);
  const during = () => use(ours) ?? (() => use(theirs));
  const rows = await race({ without: tfjsSide(tf, work), with: tfjsSide(tf, work, during) });
  if (!installed.calls) throw new Error("every product was handed back");
  return rows;
}

const dimsOf = ({ matrices, rows, columns }) => [matrices, rows, columns];
const valuesOf = (tensor, inputs) =>
  new Float32Array(inputs[tensor.name], 0, tensor.matrices * tensor.rows * tensor.columns);

/** A and B for a peer. C is left out, as it can be large. */
const inputsOf = (problem) =>
  floatInputs({ ...problem, tensors: { a: problem.tensors.a, b: problem.tensors.b } }, 1);

export async function tfjsProduct({ url, folders, problem }) {
  const [tf, inputs] = [await openTfjs(folders), await inputsOf(problem)];
  const [a, b] = [problem.tensors.a, problem.tensors.b].map((x) => tf.tensor(valuesOf(x, inputs), dimsOf(x)));
  const work = () => tf.matMul(a, b, false, problem.tensors.b.transposed);
  return withAndWithout(url, tf, work).finally(() => tf.dispose([a, b]));
}

export async function tfjsEncoder({ url, folders, sizes }) {
  const tf = await openTfjs(folders);
  return withAndWithout(url, tf, encoder(tf, sizes));
}

/** B's values as K by N, which costs a peer nothing. */
function plainB({ tensors: { b } }, inputs) {
  const [stored, { matrices, rows, columns }] = [valuesOf(b, inputs), b];
  if (!b.transposed) return { values: stored, dims: dimsOf(b) };
  const turned = (_, i) =>
    stored[i - (i % (rows * columns)) + (i % rows) * columns + (Math.floor(i / rows) % columns)];
  return { values: stored.map(turned), dims: [matrices, columns, rows] };
}

let [runtime, jax, free] = [undefined, undefined, {}];

const PEERS = {
  async "tfjs-webgpu"(folders, _, a, b) {
    const tf = await openTfjs(folders);
    const operands = [a, b].map(({ values, dims }) => tf.tensor(values, dims));
    const side = tfjsSide(tf, () => tf.matMul(...operands));
    return { ...side, dispose: () => side.dispose() ?? tf.dispose(operands) };
  },

  async onnxruntime(folders, problem, a, b) {
    const { Runtime, sessionOptions } = await import("/static/peers/onnxruntime.js");
    // The peers' own models have no batch.
    const { model, node, tensor } = await import("/static/peers/onnx-model.js");
    runtime ??= await Runtime.open({ options: { folders, identity: {} } });
    const { ort, gpu } = runtime;
    const owners = [];
    async function bound({ values, dims }) {
      const { gpuBuffer } = owners[owners.push(await runtime.allocate(4 * dims.reduce((x, y) => x * y))) - 1];
      if (values) gpu.device.queue.writeBuffer(gpuBuffer, 0, values);
      return ort.Tensor.fromGpuBuffer(gpuBuffer, { dataType: "float32", dims });
    }
    const [feeds, c] = [
      { a: await bound(a), b: await bound(b) },
      await bound({ dims: dimsOf(problem.tensors.c) }),
    ];
    const names = Array.from({ length: PRODUCTS_A_SESSION }, (_, place) => `y${place}`);
    const graph = model(
      ...names.map((name) => node("MatMul", ["a", "b"], name)),
      ...Object.entries(feeds).map(([name, { dims }]) => tensor(11, name, "float32", dims)),
      ...names.map((name) => tensor(12, name, "float32", c.dims)),
    );
    const session = await ort.InferenceSession.create(graph, sessionOptions(true));
    const fetches = Object.fromEntries(names.map((name) => [name, c]));
    return {
      device: gpu.device,
      least: PRODUCTS_A_SESSION,
      async run(count) {
        for (let done = 0; done < count; done += PRODUCTS_A_SESSION) await session.run(feeds, fetches);
      },
      output: () => read(gpu.device, c.gpuBuffer, problem),
      async dispose() {
        await session.release();
        for (const owner of owners) owner.dispose();
      },
    };
  },

  async "jax-js"(folders, problem, a, b) {
    if (!jax) {
      jax = await import(`${folders[0]}/0/index.js`);
      await jax.init("webgpu");
      jax.defaultDevice("webgpu");
    }
    const device = jax.getWebGPUDevice();
    const operands = [a, b].map(({ values, dims }) =>
      jax.numpy.array(values, { shape: dims, device: "webgpu" }),
    );
    const compiled = jax.jit((x, y) => jax.numpy.matmul(x, y));
    const waitEvery = Math.ceil(PENDING_BYTES / problem.tensors.c.bytes);
    let output;
    return {
      device,
      async run(count) {
        let earlier;
        for (let turn = 1; turn <= count; turn++) {
          output?.dispose();
          output = compiled(...operands.map((array) => array.ref));
          await output.ref.gpuBuffer();
          if (turn % waitEvery) continue;
          await earlier;
          earlier = device.queue.onSubmittedWorkDone();
        }
      },
      output: () => output.ref.data(),
      dispose() {
        for (const held of [output, compiled, ...operands]) held.dispose();
      },
    };
  },
};

/** One of attention's products, with its sizes in the call, against each peer. */
export async function attention({ url, peers, problem }) {
  const { m, n, k, batch, trans_b: transB } = problem.operation;
  const library = await import(url);
  free.device ??= await deviceFor(library);
  const { device } = free;
  free[transB] ??= await library.createMatmul(device, { transB });
  const [operands] = await operandsOn(device, problem, 1);
  const call = free[transB].bind({ m, n, k, batch, ...operands });
  const dispose = () => Object.values(operands).map((buffer) => buffer.destroy());
  const about = free[transB].explain({ m, n, k, batch });
  const ours = { ...ourSide(device, [call], operands.c, problem), dispose, about };
  const inputs = await inputsOf(problem);
  const a = { values: valuesOf(problem.tensors.a, inputs), dims: dimsOf(problem.tensors.a) };
  const b = plainB(problem, inputs);
  const sides = { ours };
  for (const name in peers) sides[name] = await PEERS[name](peers[name], problem, a, b);
  return race(sides);
}
