// Compiles shaders with naga, which Deno shares with Firefox. First it prints the device's description; then,
// for each line of passes, the first fault or null.
import { createInterface } from "node:readline";
import { WebGpuExecutor } from "../../static/engine/webgpu/executor.js";

const executor = await WebGpuExecutor.open(navigator.gpu);
console.log(JSON.stringify(executor.description));
for await (const line of createInterface({ input: process.stdin })) {
  let fault = null;
  for (const pass of JSON.parse(line))
    await executor.pipeline(pass).catch(({ message }) => (fault ??= message));
  console.log(JSON.stringify(fault));
}
process.exit(0);
