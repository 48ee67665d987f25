// Problems as the server describes them, and their float64 products worked out the slow way.
import { decoded, encoded, mapTensors } from "../../static/engine/formats.js";

const PLAIN = { precision: "f32", alpha: 1, beta: 0, trans_a: false, trans_b: false };

export function problemOf(fields) {
  const operation = { ...PLAIN, ...fields };
  const { m, n, k, alpha, beta, precision, trans_a, trans_b, activation } = operation;
  const format = { name: precision, values: 1, bytes: precision === "f32" ? 4 : 2 };
  const tensor = (name, role, shape, transposed = false) => {
    const [rows, columns] = transposed ? shape.toReversed() : shape;
    const bytes = 16 * Math.ceil((rows * columns * format.bytes) / 16);
    return { name, role, rows, columns, transposed, format, bytes };
  };
  return {
    operation,
    tensors: {
      a: tensor("a", "input", [m, k], trans_a),
      b: tensor("b", "input", [k, n], trans_b),
      c: tensor("c", beta ? "update" : "output", [m, n]),
    },
    linear: !activation,
    allowed_error: precision === "f32" ? 1e-5 : 1e-3,
    typical_norm: Math.sqrt(m * n * ((alpha ** 2 * k) / 9 + beta ** 2 / 3)),
  };
}

export const valuesOf = (problem, inputs) => mapTensors(problem, (tensor) => decoded(tensor, inputs));

export function product(problem, inputs, round = (sum) => sum) {
  const [op, { a, b, c }] = [problem.operation, valuesOf(problem, inputs)];
  return Float64Array.from({ length: op.m * op.n }, (_, at) => {
    const [i, j] = [Math.floor(at / op.n), at % op.n];
    let sum = 0;
    for (let k = 0; k < op.k; k++) {
      sum = round(
        sum + a[op.trans_a ? k * op.m + i : i * op.k + k] * b[op.trans_b ? j * op.k + k : k * op.n + j],
      );
    }
    const value = op.alpha * sum + (op.beta ? op.beta * c[at] : 0);
    return op.activation === "relu" && value < 0 ? 0 : value;
  });
}

/** Rounded as C is stored. */
export const stored = ({ tensors: { c } }, values) =>
  decoded(c, { c: encoded(c, Float32Array.from(values)) });
