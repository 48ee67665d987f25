// Calls `matmul` for each job, all at once. Numbers that JSON lacks travel as text.
import { open } from "./app.js";

const operand = (x) => (x?.data ? { ...x, data: x.typed ? Float32Array.from(x.data, Number) : x.data } : x);

export async function runAll(gpu, { url, jobs, options }) {
  const app = await open(gpu, url, options);
  const own = options.limits || options.info ? { device: app.device } : {};
  const replies = jobs.map(async (job) => {
    const [a, b] = [operand(job.a), operand(job.b)];
    const product = app.matmul(a, b, { ...own, ...job.options });
    // A caller may fill its arrays again before the result comes.
    if (job.a?.typed) a.data.fill(Number.NaN);
    try {
      const { data, shape } = await product;
      return { typed: data instanceof Float32Array, data: Array.from(data, String), shape };
    } catch ({ name, message }) {
      return { error: `${name}: ${message}` };
    }
  });
  return {
    replies: await Promise.all(replies),
    sizes: app.created.map(({ size }) => size ?? 0),
    shaders: app.created.filter(({ method }) => method === "createShaderModule").length,
  };
}
