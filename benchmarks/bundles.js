// The page's side of bundles.py. Every time is by the wall clock, from encoding until the GPU has finished.
import { floatInputs } from "/static/engine/inputs.js";
import { submit } from "/static/engine/webgpu/commands.js";
import { fullDevice } from "/static/peers/webgpu.js";

/** Long against the 2 ms at which Chromium looks for finished work. */
const SAMPLE_MS = 40;
const [ROUNDS, MOST_REPEATS] = [7, 4096];
/** A GPU that has rested takes about half a second to raise its clock, and a race has two sides or more. */
const WARM_UP_MS = 300;
/** Or the GPU would wait while the browser checked every dispatch. */
const SUBMITS_A_SAMPLE = 16;
/** Only tiny weights would have more. */
const MOST_COPIES = 64;
const STEPS = 30;
/** The GPU starts on these while the rest are encoded. */
const PRODUCTS_A_SUBMIT = 32;

export async function deviceFor(bundle) {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  return adapter.requestDevice(bundle.requirements(adapter));
}

/** Rejected work would look infinitely fast, so any error fails the row. */
async function watched(device, work) {
  const filters = ["internal", "validation", "out-of-memory"];
  for (const filter of filters) device.pushErrorScope(filter);
  const outcome = await work();
  const error = (await Promise.all(filters.map(() => device.popErrorScope()))).find(Boolean);
  if (error) throw new Error(error.message);
  return outcome;
}

const copy = (device, from, to) =>
  submit(device, (encoder) => encoder.copyBufferToBuffer(from, 0, to, 0, from.size));

function storage(device, size) {
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  return device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
}

/** `copies` sets of operands, which share all but the weights. */
export async function operandsOn(device, problem, copies, allocate = (size) => storage(device, size)) {
  const inputs = await floatInputs(problem, 1);
  const sets = Array.from({ length: copies }, () => ({}));
  for (const name in inputs) {
    const source = storage(device, inputs[name].byteLength);
    device.queue.writeBuffer(source, 0, inputs[name]);
    for (const set of sets) {
      const own = set === sets[0] || problem.rotated.includes(name);
      set[name] = own ? await allocate(source.size) : sets[0][name];
      if (own) copy(device, source, set[name]);
    }
    source.destroy();
  }
  return sets;
}

export async function read(device, buffer, { tensors: { c } }) {
  const readable = device.createBuffer({
    size: c.bytes,
    usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
  });
  submit(device, (encoder) => encoder.copyBufferToBuffer(buffer, 0, readable, 0, c.bytes));
  await readable.mapAsync(GPUMapMode.READ);
  const values = new Float32Array(readable.getMappedRange().slice(0, 4 * c.matrices * c.rows * c.columns));
  readable.destroy();
  return values;
}

/** The norm of the difference, over that of the first. */
function disagreement(first, second) {
  let [apart, whole] = [0, 0];
  for (let i = 0; i < first.length; i++) {
    apart += (first[i] - second[i]) ** 2;
    whole += first[i] ** 2;
  }
  return Math.sqrt(apart / whole);
}

async function timed(device, work, wait = () => device.queue.onSubmittedWorkDone()) {
  const start = performance.now();
  await work();
  await wait();
  return performance.now() - start;
}

/** The calls take turns, until `count` are submitted. */
function dispatch(device, calls, aSubmit, count = calls.length) {
  for (let first = 0; first < count; first += aSubmit) {
    submit(device, (encoder) => {
      const pass = encoder.beginComputePass();
      for (let turn = first; turn < Math.min(count, first + aSubmit); turn++)
        calls[turn % calls.length].dispatch(pass);
      pass.end();
    });
  }
}

/**
 * Times each side in turn. A side's `run(count)` submits that many products, and its `output()` gives the last one's
 * values, which are compared with the first side's.
 */
export async function race(sides) {
  const [rows, counts] = [{}, {}];
  const sample = async (name) => {
    const { device, run } = sides[name];
    return watched(device, () => timed(device, () => run(counts[name])));
  };
  for (const [name, side] of Object.entries(sides)) {
    counts[name] = side.least ?? 1;
    await sample(name);
    for (const warm = performance.now() + WARM_UP_MS; ; ) {
      if ((await sample(name)) < SAMPLE_MS && counts[name] < MOST_REPEATS) counts[name] *= 2;
      else if (performance.now() > warm) break;
    }
    rows[name] = { ...side.about, samples: [] };
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const name in sides) rows[name].samples.push((await sample(name)) / counts[name]);
  }
  let first;
  for (const [name, side] of Object.entries(sides)) {
    const output = await side.output();
    first ??= output;
    rows[name].disagreement = disagreement(first, output);
    await side.dispose?.();
  }
  return rows;
}

/** Sides may share C, so each clears it and multiplies once more to give its output. */
export const ourSide = (device, calls, c, problem) => ({
  device,
  run: (count) => dispatch(device, calls, Math.ceil(count / SUBMITS_A_SAMPLE), count),
  output() {
    submit(device, (encoder) => encoder.clearBuffer(c));
    dispatch(device, calls, 1);
    return read(device, c, problem);
  },
});

/** A first visit: `createMatmul` with nothing compiled, then `tune`. Gives what was stored. */
export async function firstUse({ url, layer }) {
  const bundle = await import(url);
  const device = await deviceFor(bundle);
  const start = performance.now();
  const matmul = await bundle.createMatmul(device, layer);
  const coldMs = performance.now() - start;
  const store = new Map();
  const tuning = await matmul.tune({ budgetMs: 2000, store });
  device.destroy();
  return { coldMs, tuning, stored: [...store] };
}

/** One product through the exported module and each bundle, taking turns. */
export async function product({ problem, layer, winner: { url: baked, ...winner }, bundles }) {
  const device = await fullDevice();
  const { m, n, k } = problem.operation;
  return watched(device, async () => {
    const sets = await operandsOn(device, problem, Math.min(problem.copies, MOST_COPIES));
    const sideOf = (matmul, about) => {
      const calls = sets.map((set) => matmul.bind({ m, n, k, ...set }));
      return { ...ourSide(device, calls, sets[0].c, problem), about };
    };
    const sides = { baked: sideOf(await (await import(baked)).createGemm(device), winner) };
    for (const [role, { url, stored, free }] of Object.entries(bundles)) {
      const [bundle, start] = [await import(url), performance.now()];
      const asked = free ? { ...layer, n: undefined, k: undefined } : layer;
      const matmul = await bundle.createMatmul(device, asked, { store: new Map(stored) });
      const createMs = performance.now() - start;
      sides[role] = sideOf(matmul, { ...matmul.explain(free ? { m, n, k } : m), createMs });
    }
    return race(sides);
  }).finally(() => device.destroy());
}

async function steps(device, step, wait) {
  const samples = [];
  await timed(device, step, wait);
  for (const warm = performance.now() + 2 * WARM_UP_MS; performance.now() < warm; )
    await timed(device, step, wait);
  while (samples.length < STEPS) samples.push(await timed(device, step, wait));
  return samples;
}

/** Block by block, as a model runs them: each product is a layer's place and which of its weights it reads. */
function stepOrder(layers) {
  const products = layers.flatMap(({ count }, place) =>
    Array.from({ length: count }, (_, copy) => ({ place, copy, at: copy / count })),
  );
  return products.sort((x, y) => x.at - y.at);
}

async function operandsOfAll(device, layers, allocate) {
  const sets = [];
  for (const { problem, count } of layers) sets.push(await operandsOn(device, problem, count, allocate));
  return sets;
}

async function outputsOf(device, layers, sets) {
  const outputs = await Promise.all(
    layers.map(({ problem }, place) => read(device, sets[place][0].c, problem)),
  );
  return outputs.flatMap((values) => [...values]);
}

let ourOutputs;

export async function ourStep({ url, layers }) {
  const bundle = await import(url);
  const device = await deviceFor(bundle);
  return watched(device, async () => {
    const sets = await operandsOfAll(device, layers);
    const made = await Promise.all(layers.map(({ layer }) => bundle.createMatmul(device, layer)));
    const calls = stepOrder(layers).map(({ place, copy }) =>
      made[place].bind({ m: 1, ...sets[place][copy] }),
    );
    const inOneSubmit = await steps(device, () => dispatch(device, calls, calls.length));
    for (const [{ c }] of sets) submit(device, (encoder) => encoder.clearBuffer(c));
    const step = () => dispatch(device, calls, PRODUCTS_A_SUBMIT);
    const samples = await steps(device, step);
    const { c } = sets[stepOrder(layers).at(-1).place][0];
    const withRead = await steps(device, step, () => bundle.read(device, c));
    ourOutputs = await outputsOf(device, layers, sets);
    return { samples, inOneSubmit, withRead, products: calls.length };
  }).finally(() => device.destroy());
}

/** One session for the whole step, with its buffers bound ahead of time; with graph capture and without. */
export async function peerStep({ url, layers }) {
  const { Runtime, sessionOptions } = await import("/static/peers/onnxruntime.js");
  const { dimsOf, elementType, productsModel } = await import("/static/peers/onnx-model.js");
  const runtime = await Runtime.open({ options: { folders: [url], identity: {} } });
  const { ort } = runtime;
  const { device } = runtime.gpu;
  const owners = [];
  const allocate = async (size) => owners[owners.push(await runtime.allocate(size)) - 1].gpuBuffer;
  const sets = await watched(device, () => operandsOfAll(device, layers, allocate));
  const order = stepOrder(layers);
  const [feeds, fetches] = [{}, {}];
  for (const [i, { place, copy }] of order.entries()) {
    for (const tensor of Object.values(layers[place].problem.tensors)) {
      const form = { dataType: elementType(tensor), dims: dimsOf(tensor) };
      const bound = ort.Tensor.fromGpuBuffer(sets[place][copy][tensor.name], form);
      (tensor.name === "c" ? fetches : feeds)[tensor.name + i] = bound;
    }
  }
  const model = productsModel(order.map(({ place }) => layers[place].problem));
  const setUps = [];
  for (const capture of [true, false]) {
    const measure = async () => {
      const session = await ort.InferenceSession.create(model, sessionOptions(capture));
      await session.run(feeds, fetches);
      // What is compared must come from the timed runs.
      for (const [{ c }] of sets) submit(device, (encoder) => encoder.clearBuffer(c));
      const samples = await steps(device, () => session.run(feeds, fetches));
      const outputs = await outputsOf(device, layers, sets);
      return { capture, samples, disagreement: ourOutputs && disagreement(ourOutputs, outputs) };
    };
    setUps.push(await watched(device, measure).catch((error) => ({ capture, failure: String(error) })));
  }
  for (const owner of owners) owner.dispose();
  return setUps;
}
