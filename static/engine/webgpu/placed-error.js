/** Points a compile error into the user's own file. */
/** @typedef {[at: [number, number], file: string, start: [number, number]]} Anchor */

/** @param {Anchor[]} anchors @param {number} line @param {number} column */
function place(anchors, line, column) {
  const passed = anchors.filter(([at]) => at[0] < line || (at[0] === line && at[1] <= column));
  const [at, file, start] = passed.at(-1) ?? anchors[0];
  return `${file}:${start[0] + line - at[0]}:${line === at[0] ? start[1] + column - at[1] : column}`;
}

/** @param {GPUDevice} device @param {string} code */
async function firstError(device, code) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  device.popErrorScope().catch(() => null);
  const info = await module.getCompilationInfo().catch(() => null);
  return info?.messages.find(({ type, lineNum }) => type === "error" && lineNum);
}

/**
 * A run may be shared, so the lines of source that a browser quotes are left out.
 * @param {GPUDevice} device
 * @param {{ source: string, anchors?: Anchor[] }} pass
 * @param {string} message the browser's, which stands if the shader is not a user's
 */
export async function placedError(device, { source, anchors }, message) {
  if (!anchors?.length) return message;
  /** @param {string} text */
  const firstLine = (text) => text.trim().split("\n")[0];
  const error = await firstError(device, source);
  if (error) return `${place(anchors, error.lineNum, error.linePos)}: ${firstLine(error.message)}`;
  // An expression of overrides is worked out only as the pipeline is made.
  const late = /(\d+):(\d+) error: (.*)/.exec(message);
  if (late) return `${place(anchors, Number(late[1]), Number(late[2]))}: ${late[3]}`;
  return `${anchors[0][1]}: ${firstLine(message)}`;
}
