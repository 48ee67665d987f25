const STAMP_BYTES = 16;

/** Submits compute passes between two GPU timestamps, which end up in `readable`. */
export class Stamps {
  /** Without one, passes are only submitted. @type {GPUQuerySet | null} */
  querySet = null;
  #resolved;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.device = device;
    const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    this.#resolved = device.createBuffer({ size: STAMP_BYTES, usage: QUERY_RESOLVE | COPY_SRC });
    this.readable = device.createBuffer({ size: STAMP_BYTES, usage: MAP_READ | COPY_DST });
  }

  /** Metal has few counter buffers, so this can fail where the feature is listed: call it in an error scope. */
  enable() {
    this.querySet = this.device.createQuerySet({ type: "timestamp", count: 2 });
  }

  /** @param {(pass: GPUComputePassEncoder) => void} encode @param {boolean} first @param {boolean} last of the passes timed together */
  submit(encode, first = true, last = true) {
    const { querySet } = this;
    const writes = {
      ...(first && { beginningOfPassWriteIndex: 0 }),
      ...(last && { endOfPassWriteIndex: 1 }),
    };
    const encoder = this.device.createCommandEncoder();
    const pass = encoder.beginComputePass(
      querySet && (first || last) ? { timestampWrites: { querySet, ...writes } } : {},
    );
    encode(pass);
    pass.end();
    if (last && querySet) {
      encoder.resolveQuerySet(querySet, 0, 2, this.#resolved, 0);
      encoder.copyBufferToBuffer(this.#resolved, 0, this.readable, 0, STAMP_BYTES);
    }
    this.device.queue.submit([encoder.finish()]);
  }

  destroy() {
    for (const resource of [this.querySet, this.#resolved, this.readable]) resource?.destroy();
  }
}
