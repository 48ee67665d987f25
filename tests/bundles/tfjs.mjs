// TensorFlow.js's own tests of its products, and some of ours, after `install`. esbuild joins them; Dawn runs them.
import "./dawn.mjs";
import * as tf from "@tensorflow/tfjs-core";
import "@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops";
import "@tensorflow/tfjs-core/dist/register_all_gradients";
import "@tensorflow/tfjs-backend-webgpu";
import { ALL_ENVS, describeWithFlags, setTestEnvs } from "@tensorflow/tfjs-core/dist/jasmine_util";
import jasmineCore from "jasmine-core/lib/jasmine-core/jasmine.js";
import { install } from "webgemm/tfjs";

const jasmine = jasmineCore.core(jasmineCore);
jasmine.DEFAULT_TIMEOUT_INTERVAL = 120_000;
const runner = jasmine.getEnv();
Object.assign(globalThis, jasmineCore.interface(jasmine, runner));
setTestEnvs([
  { name: "webgpu", backendName: "webgpu", flags: { WEBGPU_CPU_FORWARD: false }, isDataSync: true },
]);

let installed;
const whole = (shape, seed) =>
  tf.tensor(
    Array.from({ length: tf.util.sizeFromShape(shape) }, (_, i) => ((i * i + seed) % 7) - 3),
    shape,
  );

/** By multiplying and summing, which owe nothing to either side's product. */
const plain = (a, b) => a.expandDims(-1).mul(b.expandDims(-3)).sum(-2);

/** Gives how many products were ours. */
async function same(work, reference) {
  const [before, found] = [installed.calls, work()];
  const calls = installed.calls - before;
  expect(await found.array()).toEqual(await reference().add(0).array());
  return calls;
}

function ours() {
  it("broadcasts either side, and both at once", async () => {
    for (const [ofA, ofB] of [
      [
        [2, 1],
        [1, 3],
      ],
      [
        [1, 3],
        [2, 3],
      ],
      [
        [2, 3],
        [2, 1],
      ],
      [[], [4]],
    ]) {
      const [a, b] = [whole([...ofA, 5, 3], 1), whole([...ofB, 3, 2], 2)];
      expect(
        await same(
          () => tf.matMul(a, b),
          () => plain(a, b),
        ),
      ).toBe(1);
    }
  });

  it("runs the products of a gradient", async () => {
    const [a, b] = [whole([5, 3], 1), whole([3, 2], 2)];
    const gradient = (multiply) => () =>
      tf.concat(
        tf
          .grads((x, y) => multiply(x, y).square().sum())([a, b])
          .map((x) => x.flatten()),
      );
    expect(await same(gradient(tf.matMul), gradient(plain))).toBe(3);
  });

  it("hands back what it cannot do", async () => {
    const [a, b] = [whole([5, 3], 1), whole([3, 2], 2)];
    const fused = (more) => () => tf.fused.matMul({ a, b, ...more });
    const [row, column] = [whole([2], 3), whole([5, 1], 3)];
    expect(await same(fused({ bias: row, activation: "relu" }), () => plain(a, b).add(row).relu())).toBe(1);
    expect(await same(fused({ bias: column }), () => plain(a, b).add(column))).toBe(0);
    expect(await same(fused({ activation: "relu6" }), () => plain(a, b).relu6())).toBe(0);
  });

  it("copies and leaks nothing, and keeps a disposed input until it has been read", async () => {
    const [a, b] = [whole([8, 8], 1), whole([8, 8], 2)];
    const expected = await plain(plain(a, b), b).add(0).array();
    const { copyBufferToBuffer } = GPUCommandEncoder.prototype;
    const [before, bytes] = [tf.memory().numTensors, tf.memory().numBytesInGPU];
    GPUCommandEncoder.prototype.copyBufferToBuffer = () => fail("a copy");
    const c = tf.tidy(() => tf.matMul(tf.matMul(a, b), b));
    GPUCommandEncoder.prototype.copyBufferToBuffer = copyBufferToBuffer;
    const other = tf.ones([8, 8]).neg();
    expect(await c.array()).toEqual(expected);
    expect(tf.memory().numTensors).toBe(before + 3);
    expect(tf.memory().numBytesInGPU).toBe(bytes + 4 * (c.size + 2 * other.size));
  });

  it("binds a model of many products only on its first passes", async () => {
    const a = whole([4, 4], 1);
    const weights = Array.from({ length: 150 }, (_, seed) => whole([4, 4], seed));
    const pass = () => tf.tidy(() => weights.reduce((_, b) => tf.matMul(a, b), a));
    const binding = spyOn(tf.backend().device, "createBindGroup").and.callThrough();
    const counts = [];
    for (let turn = 0; turn < 8; turn++) {
      binding.calls.reset();
      const c = pass();
      await c.data();
      c.dispose();
      counts.push(binding.calls.count());
    }
    expect([counts[0], counts.at(-1)]).toEqual([150, 0]);
  });

  it("is timed by tf.profile", async () => {
    const a = whole([64, 64], 1);
    const { kernels } = await tf.profile(() => tf.matMul(a, a));
    expect(kernels[0].extraInfo).toContain("webgemm");
  });

  it("installs once, and uninstalls", async () => {
    const a = whole([3, 3], 1);
    expect(await install(tf)).toBe(installed);
    installed.uninstall();
    expect(
      await same(
        () => tf.matMul(a, a),
        () => plain(a, a),
      ),
    ).toBe(0);
    const earlier = installed;
    installed = await install(tf);
    earlier.uninstall();
    expect(
      await same(
        () => tf.matMul(a, a),
        () => plain(a, a),
      ),
    ).toBe(1);
  });
}

async function main() {
  installed = await install(tf);
  await import("@tensorflow/tfjs-core/dist/ops/mat_mul_test");
  await import("@tensorflow/tfjs-core/dist/ops/fused/fused_mat_mul_test");
  describeWithFlags("install", ALL_ENVS, ours);
  const specs = [];
  let before;
  runner.configure({ random: false });
  runner.addReporter({
    specStarted() {
      before = installed.calls;
    },
    specDone({ fullName: name, status, failedExpectations }) {
      specs.push({ name, status, calls: installed.calls - before, why: failedExpectations[0]?.message });
    },
  });
  await runner.execute();
  process.stdout.write(JSON.stringify(specs), () => process.exit(0));
}
main();
