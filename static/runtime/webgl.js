/**
 * Runs a WebGL2 program: one triangle a pass, into float textures. It depends on nothing.
 * @import { DrawPass, Tensor, Texture, WebGlProgram } from "../engine/types.js"
 */

const COVERING_TRIANGLE = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }`;
const TEXEL_BYTES = 16;
// Fragments run in 2x2 quads, so a single row would cost as much as two.
const QUAD_ROWS = 2;

/** @param {WebGL2RenderingContext} gl @param {string} source */
export async function linkPass(gl, source) {
  const program = gl.createProgram();
  const [, fragment] = [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].map((type) => {
    const shader = /** @type {WebGLShader} */ (gl.createShader(type));
    gl.shaderSource(shader, type === gl.VERTEX_SHADER ? COVERING_TRIANGLE : source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return shader;
  });
  gl.linkProgram(program);
  const parallel = gl.getExtension("KHR_parallel_shader_compile");
  while (parallel && !gl.getProgramParameter(program, parallel.COMPLETION_STATUS_KHR)) {
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  if (gl.getProgramParameter(program, gl.LINK_STATUS)) return program;
  throw new Error(
    gl.getShaderInfoLog(fragment) || gl.getProgramInfoLog(program) || "the shader did not link",
  );
}

/** A tensor is an RGBA texture, four columns a texel. @param {Tensor} tensor @returns {Texture} */
export function textureOf({ rows, columns, format }) {
  return { width: Math.ceil(columns / 4), height: rows, format: `rgba${8 * format.bytes}f` };
}

/** @param {WebGL2RenderingContext} gl @param {Texture} texture */
export function createTexture(gl, { width, height, format }) {
  const texture = gl.createTexture();
  gl.bindTexture(gl.TEXTURE_2D, texture);
  const sized = { rgba32f: gl.RGBA32F, rgba16f: gl.RGBA16F }[format] ?? gl.RGBA8;
  gl.texStorage2D(gl.TEXTURE_2D, 1, sized, width, height);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
  return texture;
}

/** @param {WebGL2RenderingContext} gl @param {WebGLTexture[]} targets */
export function createFramebuffer(gl, targets) {
  const framebuffer = gl.createFramebuffer();
  gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
  const attachments = targets.map((texture, index) => {
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0 + index, gl.TEXTURE_2D, texture, 0);
    return gl.COLOR_ATTACHMENT0 + index;
  });
  gl.drawBuffers(attachments);
  if (gl.checkFramebufferStatus(gl.FRAMEBUFFER) === gl.FRAMEBUFFER_COMPLETE) return framebuffer;
  throw new Error(`this GPU cannot draw to ${targets.length} such textures at once`);
}

/**
 * Makes a program's scratch, and readies its passes.
 * @param {WebGL2RenderingContext} gl
 * @param {WebGlProgram} program
 * @param {WebGLProgram[]} linked one for each pass
 */
export function instantiate(gl, { tensors, textures, passes }, linked) {
  /** @type {Record<string, WebGLTexture>} */
  const scratch = {};
  for (const name in textures) scratch[name] = createTexture(gl, textures[name]);

  // Gives each draw its rows of a texture as uniform blocks. They go by way of a buffer on the GPU.
  /** @param {WebGLProgram} program @param {NonNullable<DrawPass["uniforms"]>} blocks */
  function uniformFeed(program, { texture, count }) {
    const { width, height } = textures[texture];
    const bytes = width * TEXEL_BYTES;
    const [source, buffer] = [createFramebuffer(gl, [scratch[texture]]), gl.createBuffer()];
    gl.bindBuffer(gl.UNIFORM_BUFFER, buffer);
    gl.bufferData(gl.UNIFORM_BUFFER, height * bytes, gl.DYNAMIC_COPY);
    for (let block = 0; block < count; block++) {
      gl.uniformBlockBinding(program, gl.getUniformBlockIndex(program, `Block${block}`), block);
    }
    return {
      /** @param {number} first @param {number} end */
      copy(first, end) {
        gl.bindFramebuffer(gl.FRAMEBUFFER, source);
        gl.bindBuffer(gl.PIXEL_PACK_BUFFER, buffer);
        gl.readPixels(
          0,
          first * count,
          width,
          (end - first) * count,
          gl.RGBA,
          gl.FLOAT,
          first * count * bytes,
        );
        gl.bindBuffer(gl.PIXEL_PACK_BUFFER, null);
      },
      /** @param {number} draw */
      bind(draw) {
        for (let block = 0; block < count; block++) {
          gl.bindBufferRange(gl.UNIFORM_BUFFER, block, buffer, (draw * count + block) * bytes, bytes);
        }
      },
      destroy() {
        gl.deleteFramebuffer(source);
        gl.deleteBuffer(buffer);
      },
    };
  }

  const ready = passes.map(({ inputs, targets, uniforms, preparation }, index) => {
    const program = linked[index];
    gl.useProgram(program);
    for (const [unit, name] of inputs.entries()) gl.uniform1i(gl.getUniformLocation(program, name), unit);
    const drawsC = targets[0] === "c";
    const { width, height } = drawsC ? textureOf(tensors.c) : textures[targets[0]];
    const drawn = targets.map((name) => scratch[name]);
    const framebuffer = drawsC ? null : createFramebuffer(gl, drawn);
    const feed = uniforms && uniformFeed(program, uniforms);
    const band = uniforms?.rows ?? QUAD_ROWS;

    /**
     * Draws the rows that lie between two shares of the pass's height.
     * @param {{ textures: Record<string, WebGLTexture>, output: WebGLFramebuffer }} operands
     */
    function draw(operands, from = 0, to = 1) {
      const [first, end] = [from, to].map((share) => Math.ceil((share * height) / band));
      feed?.copy(first, end);
      gl.useProgram(program);
      gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer ?? operands.output);
      inputs.forEach((name, unit) => {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_2D, scratch[name] ?? operands.textures[name]);
      });
      const bandsADraw = feed ? 1 : end - first;
      for (let at = first; at < end; at += bandsADraw) {
        feed?.bind(at);
        gl.viewport(0, at * band, width, Math.min(bandsADraw * band, height - at * band));
        gl.drawArrays(gl.TRIANGLES, 0, 3);
      }
    }
    return { draw, preparation, bands: Math.ceil(height / band), framebuffer, feed };
  });

  return {
    passes: ready,
    destroy() {
      for (const { framebuffer, feed } of ready) {
        gl.deleteFramebuffer(framebuffer);
        feed?.destroy();
      }
      for (const texture of Object.values(scratch)) gl.deleteTexture(texture);
    },
  };
}
