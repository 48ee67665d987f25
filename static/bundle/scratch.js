/**
 * Scratch is dead once a call's dispatches are done, and WebGPU runs dispatches in order, so calls share it.
 * A buffer that has been outgrown lives for as long as the calls that were bound to it.
 */
export class Scratch {
  /** @type {GPUBuffer[]} */
  #buffers = [];
  users = 0;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.device = device;
  }

  /** @param {number} slot @param {number} size */
  range(slot, size) {
    const held = this.#buffers[slot]?.size ?? 0;
    if (held < size) {
      // Doubling bounds what calls of ever larger M can keep alive.
      const grown = Math.max(size, Math.min(2 * held, largestBinding(this.device)));
      this.#buffers[slot] = this.device.createBuffer({ size: grown, usage: GPUBufferUsage.STORAGE });
    }
    return { buffer: this.#buffers[slot], size };
  }

  destroy() {
    for (const buffer of this.#buffers.splice(0)) buffer.destroy();
  }
}

/** Shaders count in 32 bits, whatever a device allows. @param {GPUDevice} device */
export function largestBinding({ limits }) {
  const bytes = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize, 2 ** 32);
  return bytes - (bytes % 16);
}
