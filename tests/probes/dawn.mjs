// Measures probe tasks, a JSON line each, with the page's own modules on Dawn.
import { createInterface } from "node:readline";
import { create, globals } from "webgpu";
import { Bench } from "../../static/engine/bench.js";

Object.assign(globalThis, globals);
// Dawn's instance must outlive its devices, so it is kept where the collector cannot take it.
globalThis.gpu = create(["enable-dawn-features=allow_unsafe_apis"]);
const attention = { lapses: 0, visible: async () => {} };
const bench = new Bench({ attention, signal: new AbortController().signal, gpu: globalThis.gpu });
console.log(JSON.stringify(await bench.environment()));
for await (const line of createInterface({ input: process.stdin })) {
  const task = JSON.parse(line);
  const { measure } = await import(`../..${task.module}`);
  const probe = await measure(task, bench).catch((error) => ({ ...task.probe, reason: error.message }));
  console.log(JSON.stringify(probe));
}
process.exit(0);
