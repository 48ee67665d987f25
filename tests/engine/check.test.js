import assert from "node:assert/strict";
import { test } from "node:test";
import { accuracyCheck, exactCheck } from "../../static/engine/check.js";
import { fromHalves, toHalves } from "../../static/engine/half.js";
import { exactInputs, floatInputs, randomStream } from "../../static/engine/inputs.js";
import { problemOf, product, stored, valuesOf } from "./problems.js";

const OPERATIONS = [
  { m: 1, n: 1, k: 1 },
  { m: 13, n: 7, k: 5, trans_a: true, alpha: 0.3, beta: -1.7 },
  { m: 5, n: 19, k: 300, trans_b: true, precision: "f16" },
  { m: 9, n: 9, k: 9000, precision: "f16", alpha: -0.7, beta: 1 },
  { m: 4, n: 6, k: 3, alpha: 0, beta: 2 },
  { m: 4, n: 6, k: 3, alpha: 1e-6, beta: 1 },
  { m: 5, n: 3, k: 7, batch: 3, bias: true, trans_a: true },
  { m: 3, n: 5, k: 70, batch: 2, bias: true, precision: "f16", alpha: 0.3, beta: 0.7 },
];

for (const fields of OPERATIONS) {
  const [problem, name] = [problemOf(fields), JSON.stringify(fields)];

  test(`a right product passes both checks: ${name}`, async () => {
    const [exact, floats] = [await exactInputs(problem, 1), await floatInputs(problem, 1)];
    exactCheck(problem, exact, 1)(stored(problem, product(problem, exact)));
    const error = accuracyCheck(problem, floats, 1)(stored(problem, product(problem, floats)));
    assert.ok(error < (problem.operation.precision === "f32" ? 1e-7 : 5e-4), `error ${error}`);
  });

  test(`one wrong element is caught wherever it is: ${name}`, async () => {
    const inputs = await exactInputs(problem, 2);
    const judge = exactCheck(problem, inputs, 2);
    const right = stored(problem, product(problem, inputs));
    for (const at of right.keys()) {
      for (const wrong of [
        right[at] + (problem.operation.alpha || 1),
        Number.NaN,
        Number.POSITIVE_INFINITY,
      ]) {
        assert.throws(() => judge(right.with(at, wrong)), { status: "wrong" });
      }
    }
  });
}

test("the projected error is within a tenth of the whole Frobenius error", async () => {
  const problem = problemOf({ m: 200, n: 150, k: 40, precision: "f16" });
  const inputs = await floatInputs(problem, 3);
  const reference = product(problem, inputs);
  const output = stored(problem, reference);
  const whole = Math.hypot(...reference.map((value, i) => value - output[i])) / Math.hypot(...reference);
  assert.ok(Math.abs(accuracyCheck(problem, inputs, 3)(output) / whole - 1) < 0.1);
});

test("exact sums stay far within what f16 holds, at any K", async () => {
  const problem = problemOf({ m: 6, n: 6, k: 300_000 });
  const largest = Math.max(...product(problem, await exactInputs(problem, 4)).map(Math.abs));
  assert.ok(largest > 20 && largest < 512, `largest ${largest}`);
});

test("inputs follow their seed, fill [-1, 1) and start C as NaN", async () => {
  const problem = problemOf({ m: 50, n: 2, k: 50 });
  const seeded = async (seed) => valuesOf(problem, await floatInputs(problem, seed));
  const { a, c } = await seeded(5);
  assert.deepEqual(a, (await seeded(5)).a);
  assert.notDeepEqual(a, (await seeded(6)).a);
  assert.ok(Math.min(...a) < -0.99 && Math.min(...a) >= -1 && Math.max(...a) > 0.99 && Math.max(...a) < 1);
  assert.ok(c.every(Number.isNaN));
});

test("every half survives a round trip, and other values go to the nearest", () => {
  const values = fromHalves(Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits));
  const numbers = values.filter((value) => !Number.isNaN(value));
  assert.deepEqual(fromHalves(toHalves(numbers)), numbers);
  const random = randomStream(7);
  const between = Float32Array.from({ length: 1000 }, () => 1 + random());
  for (const [i, value] of fromHalves(toHalves(between)).entries()) {
    assert.ok(Math.abs(value - between[i]) <= 2 ** -11);
  }
  assert.deepEqual([...toHalves(Float32Array.of(1, -2, 65504, 1e9))], [0x3c00, 0xc000, 0x7bff, 0x7c00]);
});
