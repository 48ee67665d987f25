import assert from "node:assert/strict";
import { test } from "node:test";
import { accuracyCheck } from "../../static/engine/check.js";
import { createChecker } from "../../static/engine/checker.js";
import { floatInputs } from "../../static/engine/inputs.js";
import { lowRankA } from "../../static/engine/low-rank.js";
import { jobOf, problemOf, product, stored, valuesOf } from "./problems.js";

const withRelu = (fields) => problemOf({ ...fields, activation: "relu" });

function assertEveryElementCounts(judge, right, step) {
  judge(right);
  for (const at of right.keys()) {
    for (const wrong of [right[at] + step, right[at] - step, Number.NaN, Number.POSITIVE_INFINITY]) {
      assert.throws(() => judge(right.with(at, wrong)), { status: "wrong" });
    }
  }
}

for (const fields of [
  { m: 1, n: 1, k: 1 },
  { m: 13, n: 7, k: 5, trans_a: true, alpha: 0.3, beta: -1.7 },
  { m: 5, n: 19, k: 300, trans_b: true, precision: "f16" },
  { m: 9, n: 9, k: 9000, precision: "f16", alpha: -0.7, beta: 1 },
  { m: 4, n: 6, k: 3, alpha: 0, beta: 2 },
]) {
  const problem = withRelu(fields);

  test(`a right product passes, and one wrong element fails anywhere: ${JSON.stringify(fields)}`, async () => {
    const checker = await createChecker(problem, 1);
    const multiply = (inputs) => stored(problem, product(problem, inputs));
    assert.ok((await checker.verify(jobOf(multiply), problem.allowed_error)) < problem.allowed_error / 2);
    assertEveryElementCounts(checker.judgeExactly, multiply(checker.exact), problem.operation.alpha || 1);
  });
}

test("B need not be whole numbers, nor the sums exact", async () => {
  const problem = withRelu({ m: 12, n: 20, k: 4000, weights: "q8" });
  const { exact, judgeExactly } = await createChecker(problem, 2);
  assertEveryElementCounts(judgeExactly, stored(problem, product(problem, exact, Math.fround)), 0.02);
});

test("a missing activation, any two rows swapped and any k dropped all fail", async () => {
  const shape = { m: 20, n: 24, k: 40 };
  const problem = withRelu(shape);
  const { exact, judgeExactly } = await createChecker(problem, 3);
  const fails = (output) => assert.throws(() => judgeExactly(stored(problem, output)), { status: "wrong" });
  fails(product(problemOf(shape), exact));
  const right = product(problem, exact);
  const rows = Array.from({ length: shape.m }, (_, i) => [...right.subarray(i * shape.n, (i + 1) * shape.n)]);
  for (const i of rows.keys()) {
    for (let j = 0; j < i; j++) fails(rows.with(i, rows[j]).with(j, rows[i]).flat());
  }
  for (let k = 0; k < shape.k; k++) {
    const inputs = { ...exact, b: exact.b.slice(0) };
    valuesOf(problem, inputs).b.fill(0, k * shape.n, (k + 1) * shape.n);
    fails(product(problem, inputs));
  }
});

test("no two rows of A are alike", () => {
  const a = lowRankA(withRelu({ m: 50_000, n: 1, k: 12 }), 4);
  const row = (_, i) => Array.from({ length: 12 }, (_, k) => a.at(i, k)).join();
  assert.equal(new Set(Array.from({ length: 50_000 }, row)).size, 50_000);
});

test("the error of sampled rows and columns is within a tenth of the whole, and a NaN anywhere shows", async () => {
  const problem = withRelu({ m: 200, n: 150, k: 40, precision: "f16" });
  const inputs = await floatInputs(problem, 5);
  const reference = product(problem, inputs);
  const output = stored(problem, reference);
  const whole = Math.hypot(...reference.map((value, i) => value - output[i])) / Math.hypot(...reference);
  const errorOf = accuracyCheck(problem, inputs, 5);
  assert.ok(Math.abs(errorOf(output) / whole - 1) < 0.1);
  assert.ok(Number.isNaN(errorOf(output.with(12_345, Number.NaN))));
});
