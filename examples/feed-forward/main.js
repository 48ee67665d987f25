import { createMatmul, layers, requirements } from "./matmul/index.js";
import { openWeights } from "./weights.js";

const PUBLISHED =
  "https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/main/model.safetensors";
const [WIDTH, HIDDEN, MOST_TOKENS] = [384, 1536, 512];
/** The vocabulary's words begin about here. */
const FIRST_TOKEN = 2000;

const form = document.querySelector("form");
const status = document.querySelector("[role=status]");

async function load() {
  const adapter = await navigator.gpu?.requestAdapter();
  const device = await adapter?.requestDevice(requirements(adapter));
  if (!device) throw new Error("This browser has no WebGPU.");
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffer = (size) => device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  const read = await openWeights(new URLSearchParams(location.search).get("weights") ?? PUBLISHED);

  async function upload(...part) {
    const values = await read(...part);
    const made = buffer(values.byteLength);
    device.queue.writeBuffer(made, 0, values);
    return made;
  }

  async function linear(layer, name) {
    const parts = [createMatmul(device, layer), upload(`${name}.weight`), upload(`${name}.bias`)];
    const [matmul, b, bias] = await Promise.all(parts);
    return { matmul, bind: (m, a, c) => matmul.bind({ m, a, b, c, bias }) };
  }

  const [up, down, x] = await Promise.all([
    linear(layers[0], "encoder.layer.0.intermediate.dense"),
    linear(layers[1], "encoder.layer.0.output.dense"),
    upload("embeddings.word_embeddings.weight", FIRST_TOKEN * WIDTH, MOST_TOKENS * WIDTH),
  ]);
  const [hidden, y] = [buffer(4 * MOST_TOKENS * HIDDEN), buffer(4 * MOST_TOKENS * WIDTH)];

  return async function run(m, tune) {
    for (const { matmul } of tune ? [up, down] : []) await matmul.tune({ budgetMs: 2000 });
    const calls = [up.bind(m, x, hidden), down.bind(m, hidden, y)];
    const readable = device.createBuffer({ size: 4 * m * WIDTH, usage: MAP_READ | COPY_DST });
    const start = performance.now();
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const call of calls) call.dispatch(pass);
    pass.end();
    encoder.copyBufferToBuffer(y, 0, readable, 0, readable.size);
    device.queue.submit([encoder.finish()]);
    await readable.mapAsync(GPUMapMode.READ);
    const ms = performance.now() - start;
    window.output = [...new Float32Array(readable.getMappedRange())];
    readable.destroy();
    const firstValues = window.output.slice(0, 6).map((value) => value.toFixed(4));
    const picks = [up, down].map(({ matmul }) => matmul.explain(m));
    return [
      `${m} × ${WIDTH} values in ${ms.toFixed(1)} ms, read back: ${firstValues.join(", ")}, …`,
      ...picks.map(({ kernel, why }, place) => `Layer ${place + 1}: ${kernel}. ${why}`),
    ].join("\n\n");
  };
}

const loading = load();

async function show(tune) {
  form.run.disabled = form.tune.disabled = true;
  try {
    const run = await loading;
    status.textContent = tune ? "Tuning…" : "Running…";
    status.textContent = await run(form.m.valueAsNumber, tune);
    form.run.disabled = form.tune.disabled = false;
  } catch (error) {
    status.textContent = error.message;
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  show(event.submitter === form.tune);
};
show(false);
