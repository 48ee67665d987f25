/** Reads parts of a safetensors file: the length of a JSON header, the header, then each tensor's bytes. */
export async function openWeights(url) {
  async function bytes(start, end) {
    const reply = await fetch(url, { headers: { Range: `bytes=${start}-${end - 1}` } });
    if (!reply.ok) throw new Error(`${url} gave status ${reply.status}`);
    const body = await reply.arrayBuffer();
    // A server may ignore the range.
    return reply.status === 206 ? body : body.slice(start, end);
  }
  const dataStart = 8 + new DataView(await bytes(0, 8)).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(await bytes(8, dataStart)));

  /** An f32 tensor's values from `first`, by default all. */
  return async (name, first = 0, count = Infinity) => {
    const [start, end] = header[name].data_offsets.map((offset) => dataStart + offset);
    return new Float32Array(await bytes(start + 4 * first, Math.min(end, start + 4 * (first + count))));
  };
}
