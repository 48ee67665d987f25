// Runs the request in the file that it is given, in Deno or in Node with Dawn.
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { runAll } from "./app.js";

const path = process.argv[2];
const request = JSON.parse(readFileSync(path, "utf8"));
if (!globalThis.Deno) {
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals, { dawn: create(request.options?.dawn ?? []) });
}
const replies = await runAll(globalThis.dawn ?? navigator.gpu, request);
writeFileSync(path, JSON.stringify(replies));
process.exit(0);
