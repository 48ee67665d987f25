/** The few words that the page writes itself. The server writes every figure. */

/** @type {Record<string, string>} */
export const API_NAMES = { webgpu: "WebGPU", webgl2: "WebGL2" };

/** @param {string} text */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (c) => c.toUpperCase()).replace(/(?<![.?!])$/, ".");
