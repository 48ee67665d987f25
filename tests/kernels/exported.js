// Uses an exported module as a person would, in a page.

export async function open(text) {
  const module = await import(URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
  const device = await (await navigator.gpu.requestAdapter()).requestDevice(module);
  const gemm = await module.createGemm(device);
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const created = [];
  for (const method of ["createBindGroup", "createBuffer", "createTexture"]) {
    const original = device[method].bind(device);
    device[method] = (descriptor) => created.push(method) && original(descriptor);
  }

  /** `contents` maps offsets to the floats that start there. */
  function buffer(size, contents = {}) {
    const made = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
    for (const [offset, values] of Object.entries(contents)) {
      device.queue.writeBuffer(made, Number(offset), new Float32Array(values));
    }
    return made;
  }

  /** Submits what `encode` records. Gives what that created, and all the floats of `output`. */
  async function submit(encode, output) {
    const readable = device.createBuffer({ size: output.size, usage: MAP_READ | COPY_DST });
    const encoder = device.createCommandEncoder();
    created.length = 0;
    encode(encoder);
    encoder.copyBufferToBuffer(output, 0, readable, 0, readable.size);
    device.queue.submit([encoder.finish()]);
    await readable.mapAsync(GPUMapMode.READ);
    return { created: [...created], floats: [...new Float32Array(readable.getMappedRange())] };
  }
  return { gemm, buffer, submit };
}
