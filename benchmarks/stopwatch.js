// Times many programs of one product side by side, on the same arbitrary operands, far faster than a sweep does.
import { Cache } from "/static/engine/cache.js";
import { bindPass, compilePass, createTexture, dispatchPasses } from "/static/runtime/webgpu.js";

const POOL_BYTES = 2 ** 29;
const MOST_REPEATS = 200;

const adapter = await navigator.gpu.requestAdapter();
const requiredLimits = {};
for (const name in adapter.limits) requiredLimits[name] = adapter.limits[name];
export const granted = { features: [...adapter.features], limits: requiredLimits };
const device = await adapter.requestDevice({ requiredFeatures: granted.features, requiredLimits });
const { STORAGE, COPY_DST, COPY_SRC, UNIFORM, QUERY_RESOLVE, MAP_READ } = GPUBufferUsage;
// Each word is a modest number as an f32, and as two f16.
const words = Uint32Array.from(
  { length: 2 ** 21 + 64 },
  () => ((Math.random() * 2 ** 32) & 0xbbffbbff) | 0x38003800,
);
const source = device.createBuffer({ size: words.byteLength, usage: COPY_SRC | COPY_DST });
device.queue.writeBuffer(source, 0, words);
const pools = {};
/** The library's shaders serve many products. */
const pipelinesBySource = new Cache(Number.POSITIVE_INFINITY);

function fill(encoder, buffer, size) {
  for (let at = 0; at < size; at += source.size) {
    encoder.copyBufferToBuffer(source, 0, buffer, at, Math.min(source.size, size - at));
  }
}

function range(name, size, turn) {
  if (!pools[name]) {
    pools[name] = device.createBuffer({ size: POOL_BYTES, usage: STORAGE | COPY_DST | COPY_SRC });
    const encoder = device.createCommandEncoder();
    fill(encoder, pools[name], POOL_BYTES);
    device.queue.submit([encoder.finish()]);
  }
  return { buffer: pools[name], offset: turn * Math.ceil(size / 256) * 256, size };
}

function uniform(words) {
  const buffer = device.createBuffer({ size: 4 * words.length, usage: UNIFORM | COPY_DST });
  device.queue.writeBuffer(buffer, 0, Uint32Array.from(words));
  return buffer;
}

const pipelineOf = (pass) => pipelinesBySource.obtain(pass.source, () => compilePass(device, pass));

/** Copies of the weights take turns, as they do in the engine. Gives each program's passes for each. */
export function compile(programs, { rotated, copies }) {
  const turnsOf = async ({ passes, tensors, buffers, textures, uniforms = {} }) => {
    const pipelines = await Promise.all(passes.map(pipelineOf));
    const sizes = [
      ...Object.entries(buffers),
      ...Object.values(tensors).map(({ name, bytes }) => [name, bytes]),
    ];
    return Array.from({ length: copies }, (_, turn) => {
      const held = Object.fromEntries([
        ...sizes.map(([name, size]) => [name, range(name, size, rotated.includes(name) ? turn : 0)]),
        ...Object.entries(textures).map(([name, texture]) => [name, createTexture(device, texture)]),
        ...Object.entries(uniforms).map(([name, words]) => [name, uniform(words)]),
      ]);
      return passes.map((pass, index) => bindPass(device, pipelines[index], pass, held));
    });
  };
  return Promise.all(programs.map(turnsOf));
}

async function read(encoder, buffer, size) {
  const readable = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  encoder.copyBufferToBuffer(buffer, 0, readable, 0, size);
  device.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  const bytes = readable.getMappedRange().slice(0);
  readable.destroy();
  return bytes;
}

/** The milliseconds of one product, for each program at its count of repeats. */
export async function sample(compiled, repeats) {
  const count = 2 * compiled.length;
  const querySet = device.createQuerySet({ type: "timestamp", count });
  const resolved = device.createBuffer({ size: 8 * count, usage: QUERY_RESOLVE | COPY_SRC });
  const encoder = device.createCommandEncoder();
  let turn = 0;
  compiled.forEach((turns, i) => {
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
    const pass = encoder.beginComputePass({ timestampWrites });
    for (let repeat = 0; repeat < repeats[i]; repeat++) dispatchPasses(pass, turns[turn++ % turns.length]);
    pass.end();
  });
  encoder.resolveQuerySet(querySet, 0, count, resolved, 0);
  const stamps = new BigUint64Array(await read(encoder, resolved, resolved.size));
  return compiled.map((_, i) => Number(stamps[2 * i + 1] - stamps[2 * i]) / 1e6 / repeats[i]);
}

/** Each program's median microseconds. Every other round runs backwards, so that no program always goes first. */
export async function time(compiled, rounds, sampleMs) {
  let ms = compiled.map(() => sampleMs);
  const samples = [];
  for (let round = -2; round < rounds; round++) {
    const ordered = (list) => (round % 2 ? list.toReversed() : list);
    const repeats = ms.map((each) => Math.min(MOST_REPEATS, Math.ceil(sampleMs / each)));
    ms = ordered(await sample(ordered(compiled), ordered(repeats)));
    if (round >= 0) samples.push(ms);
  }
  return ms.map((_, i) => 1000 * samples.map((each) => each[i]).sort((x, y) => x - y)[rounds >> 1]);
}

/** A hash of the C that each program leaves. */
export async function hashes(compiled, size) {
  const found = [];
  for (const [passes] of compiled) {
    const encoder = device.createCommandEncoder();
    fill(encoder, pools.c, size);
    const pass = encoder.beginComputePass();
    dispatchPasses(pass, passes);
    pass.end();
    found.push(
      new Int32Array(await read(encoder, pools.c, size)).reduce((h, word) => Math.imul(h, 31) ^ word),
    );
  }
  return found;
}
