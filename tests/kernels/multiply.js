// Runs programs through the product's own executors on inputs that a test supplies, in a page or in Node.

const decode = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;
const encode = (values) =>
  btoa(Array.from(new Uint8Array(values.slice().buffer), (byte) => String.fromCharCode(byte)).join(""));

export async function multiply(executor, { program, problem, inputs, pieces }) {
  try {
    const job = await executor.prepare(program, problem);
    if (pieces) await job.divisible.split(pieces);
    await job.load(Object.fromEntries(Object.entries(inputs).map(([name, text]) => [name, decode(text)])));
    await job.run({ repeats: 1, productMs: 0 });
    const output = encode(await job.read());
    job.dispose();
    return { output };
  } catch (thrown) {
    return { failure: thrown.message };
  }
}
