/** Runs WebGL2 programs: one triangle a pass, into float textures. */
/** @import { Elapsed, Operation, WebGlProgram } from "../types.js" */
import { CompileCache } from "../compile-cache.js";
import { TrialFailure } from "../failure.js";
import { inputsKey } from "../inputs.js";
import { isSoftware } from "../software.js";
import { WebGlJob } from "./job.js";
import { Matrices } from "./matrices.js";

const COVERING_TRIANGLE = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }`;
/** A timer query's result arrives some turns of the event loop after its work; this many is ample. */
const TIMER_POLLS = 50;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {WebGL2RenderingContext} gl */
function describe(gl) {
  const debug = gl.getExtension("WEBGL_debug_renderer_info");
  const renderer = String(gl.getParameter(debug ? debug.UNMASKED_RENDERER_WEBGL : gl.RENDERER));
  const floats = gl.getExtension("EXT_color_buffer_float");
  const halves = floats ?? gl.getExtension("EXT_color_buffer_half_float");
  return {
    renderer,
    vendor: String(gl.getParameter(debug ? debug.UNMASKED_VENDOR_WEBGL : gl.VENDOR)),
    software: isSoftware(renderer),
    features: [...(floats ? ["render-f32"] : []), ...(halves ? ["render-f16"] : [])],
    limits: {
      MAX_TEXTURE_SIZE: Math.min(
        gl.getParameter(gl.MAX_TEXTURE_SIZE),
        ...gl.getParameter(gl.MAX_VIEWPORT_DIMS),
      ),
      MAX_DRAW_BUFFERS: gl.getParameter(gl.MAX_DRAW_BUFFERS),
      MAX_FRAGMENT_UNIFORM_BLOCKS: gl.getParameter(gl.MAX_FRAGMENT_UNIFORM_BLOCKS),
      MAX_UNIFORM_BLOCK_SIZE: gl.getParameter(gl.MAX_UNIFORM_BLOCK_SIZE),
    },
  };
}

export class WebGlExecutor {
  blocking = true;
  #programs = new CompileCache((source) => this.#link(source));
  /** @type {Matrices | undefined} */
  #matrices;
  #timer;
  #parallel;
  #pixel;

  static async open() {
    const options = { powerPreference: "high-performance", antialias: false, depth: false };
    const gl = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).getContext(
      "webgl2",
      options,
    );
    if (!gl) throw new Error("This browser has no WebGL2, or has it switched off for this GPU.");
    return new WebGlExecutor(/** @type {WebGL2RenderingContext} */ (gl));
  }

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
    this.description = describe(gl);
    this.software = this.description.software;
    this.#timer = gl.getExtension("EXT_disjoint_timer_query_webgl2");
    this.#parallel = gl.getExtension("KHR_parallel_shader_compile");
    this.#pixel = gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#pixel);
    gl.framebufferTexture2D(
      gl.FRAMEBUFFER,
      gl.COLOR_ATTACHMENT0,
      gl.TEXTURE_2D,
      this.texture(1, 1, "rgba8"),
      0,
    );
    gl.disable(gl.DITHER);
  }

  get lost() {
    return this.gl.isContextLost();
  }

  /** @param {string} source */
  #link(source) {
    const { gl } = this;
    const program = gl.createProgram();
    const shaders = [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].map((type) => {
      const shader = /** @type {WebGLShader} */ (gl.createShader(type));
      gl.shaderSource(shader, type === gl.VERTEX_SHADER ? COVERING_TRIANGLE : source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
      return shader;
    });
    gl.linkProgram(program);
    return { program, fragment: shaders[1] };
  }

  /** @param {string} source */
  async program(source) {
    const { gl } = this;
    const { program, fragment } = this.#programs.get(source);
    while (this.#parallel && !gl.getProgramParameter(program, this.#parallel.COMPLETION_STATUS_KHR)) {
      await sleep(2);
    }
    if (gl.getProgramParameter(program, gl.LINK_STATUS)) return program;
    const log = gl.getShaderInfoLog(fragment) || gl.getProgramInfoLog(program);
    throw new TrialFailure("compile-error", log || "the shader did not link");
  }

  /** @param {number} width @param {number} height @param {string} format */
  texture(width, height, format) {
    const { gl } = this;
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    const sized = { rgba32f: gl.RGBA32F, rgba16f: gl.RGBA16F }[format] ?? gl.RGBA8;
    gl.texStorage2D(gl.TEXTURE_2D, 1, sized, width, height);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
    return texture;
  }

  /** @param {WebGLTexture[]} targets */
  framebuffer(targets) {
    const { gl } = this;
    const framebuffer = gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
    const attachments = targets.map((texture, index) => {
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0 + index, gl.TEXTURE_2D, texture, 0);
      return gl.COLOR_ATTACHMENT0 + index;
    });
    gl.drawBuffers(attachments);
    if (gl.checkFramebufferStatus(gl.FRAMEBUFFER) !== gl.FRAMEBUFFER_COMPLETE) {
      this.throwIfFailed();
      throw new TrialFailure(
        "unsupported",
        `this GPU cannot draw to ${targets.length} such textures at once`,
      );
    }
    return framebuffer;
  }

  /** Rejected work would otherwise look infinitely fast. */
  throwIfFailed() {
    const { gl } = this;
    const code = gl.getError();
    if (this.lost) throw new TrialFailure("device-lost", "the WebGL context was lost");
    if (code === gl.NO_ERROR) return;
    while (gl.getError() !== gl.NO_ERROR && !this.lost);
    throw new TrialFailure(
      "unsupported",
      code === gl.OUT_OF_MEMORY ? "out of GPU memory" : `WebGL error ${code}`,
    );
  }

  /** @param {WebGlProgram} program @param {Operation} op */
  async prepare(program, op) {
    const linked = await Promise.all(program.passes.map((pass) => this.program(pass.source)));
    if (this.#matrices?.key !== inputsKey(op)) {
      this.#matrices?.destroy();
      this.#matrices = undefined;
      this.#matrices = new Matrices(this, op);
    }
    const job = new WebGlJob(this, this.#matrices, program, linked);
    this.throwIfFailed();
    return job;
  }

  /** Waits for the draws into the bound float framebuffer, by reading from it: `gl.finish()` does not wait. */
  finish() {
    this.gl.readPixels(0, 0, 1, 1, this.gl.RGBA, this.gl.FLOAT, new Float32Array(4));
  }

  /**
   * Times `count` submits, each of which leaves a float framebuffer bound. The page gets a turn between them.
   * @param {number} count
   * @param {(index: number) => void} draw
   * @returns {Promise<Elapsed>}
   */
  async timeSubmits(count, draw) {
    const { gl } = this;
    const query = this.#timer && gl.createQuery();
    const start = performance.now();
    if (query) gl.beginQuery(this.#timer.TIME_ELAPSED_EXT, query);
    for (let index = 0; index < count && !this.lost; index++) {
      draw(index);
      if (query && index === count - 1) gl.endQuery(this.#timer.TIME_ELAPSED_EXT);
      gl.flush();
      if (index < count - 1) await sleep(0);
      this.finish();
    }
    const wallMs = performance.now() - start;
    this.throwIfFailed();
    await sleep(0);
    return { wallMs, gpuMs: query ? await this.#queryMs(query) : null };
  }

  /** @param {WebGLQuery} query */
  async #queryMs(query) {
    const { gl } = this;
    const ready = () => gl.getQueryParameter(query, gl.QUERY_RESULT_AVAILABLE);
    for (let polls = 0; polls < TIMER_POLLS && !ready(); polls++) await sleep(1);
    if (!ready()) this.#timer = null;
    const usable = this.#timer && !gl.getParameter(this.#timer.GPU_DISJOINT_EXT);
    const ms = usable ? gl.getQueryParameter(query, gl.QUERY_RESULT) / 1e6 : 0;
    gl.deleteQuery(query);
    return ms;
  }

  async idle() {
    const { gl } = this;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#pixel);
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  }

  close() {
    this.gl.getExtension("WEBGL_lose_context")?.loseContext();
  }
}
