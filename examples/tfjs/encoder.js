// A transformer encoder in plain TensorFlow.js. It knows nothing of webgemm.

const HEAD = 64;

/** Gives a function that runs it on a fixed input. `width` is a multiple of 64. */
export function encoder(tf, { layers, batch, tokens, width }) {
  let seed = 1;
  const random = (shape, most) => tf.randomUniform(shape, -most, most, "float32", seed++);
  // A plain number would be uploaded anew by every call that takes it.
  const [epsilon, scale] = [tf.scalar(1e-5), tf.scalar(HEAD ** -0.5)];

  function dense(inputs, outputs, activation) {
    const [b, bias] = [random([inputs, outputs], Math.sqrt(3 / inputs)), random([outputs], 0.1)];
    return (a) => tf.fused.matMul({ a, b, bias, activation });
  }

  function normalised(x) {
    const centred = tf.sub(x, tf.mean(x, -1, true));
    return tf.mul(centred, tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), epsilon)));
  }

  function block() {
    const [query, key, value, mix] = Array.from({ length: 4 }, () => dense(width, width));
    const [up, down] = [dense(width, 4 * width, "relu"), dense(4 * width, width)];
    const heads = (x) => tf.transpose(tf.reshape(x, [batch, tokens, width / HEAD, HEAD]), [0, 2, 1, 3]);
    return (x) => {
      const scores = tf.matMul(heads(tf.mul(query(x), scale)), heads(key(x)), false, true);
      const attended = tf.transpose(tf.matMul(tf.softmax(scores), heads(value(x))), [0, 2, 1, 3]);
      const y = normalised(tf.add(x, mix(tf.reshape(attended, x.shape))));
      return normalised(tf.add(y, down(up(y))));
    };
  }

  const blocks = Array.from({ length: layers }, block);
  const input = random([batch * tokens, width], 1);
  return () => tf.tidy(() => blocks.reduce((x, next) => tf.tidy(() => next(x)), input));
}
