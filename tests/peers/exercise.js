// Runs one rival's trial through the engine's checks, in a page or in Node, and counts what a batch asks of the GPU.

const counts = { products: 0, submits: 0, waits: 0, allocatedBytes: 0 };

function tally(type, method, name, amount = () => 1) {
  const original = type.prototype[method];
  type.prototype[method] = function (...args) {
    counts[name] += amount(...args);
    return original.apply(this, args);
  };
}

export function watchTheGpu() {
  tally(GPUComputePassEncoder, "dispatchWorkgroups", "products");
  tally(WebGL2RenderingContext, "drawElements", "products");
  tally(GPUQueue, "submit", "submits");
  tally(GPUQueue, "onSubmittedWorkDone", "waits");
  tally(GPUBuffer, "mapAsync", "waits");
  tally(GPUDevice, "popErrorScope", "waits");
  tally(WebGL2RenderingContext, "readPixels", "waits");
  tally(GPUDevice, "createBuffer", "allocatedBytes", ({ size }) => size);
  tally(WebGL2RenderingContext, "texStorage2D", "allocatedBytes", (...args) => args[3] * args[4]);
}

export async function exercise(bench, { program, problem }, repeats) {
  let job;
  try {
    const { executor } = await bench.station(program);
    job = await executor.prepare(program, problem);
    const checker = await bench.checker(problem);
    const batch = async () => {
      await job.load(checker.floats);
      for (const name in counts) counts[name] = 0;
      await job.run({ repeats, productMs: 0 });
      return { ...counts };
    };
    await batch();
    const error = await checker.verify(job, problem.allowed_error);
    return { error, ...(await batch()) };
  } catch (thrown) {
    return { failure: thrown.message };
  } finally {
    job?.dispose();
  }
}
