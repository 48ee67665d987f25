/** Enough compiled shaders for a step's trials, the next step's and the finalists. */
const CAPACITY = 96;

/**
 * Makes each key's value once, and drops the least recently used.
 * @template Key, Value
 * @extends {Map<Key, Value>}
 */
export class Cache extends Map {
  constructor(capacity = CAPACITY) {
    super();
    this.capacity = capacity;
  }

  /** @param {Key} key @param {() => Value} make */
  obtain(key, make) {
    const value = this.get(key) ?? make();
    this.delete(key);
    this.set(key, value);
    if (this.size > this.capacity) this.delete(/** @type {Key} */ (this.keys().next().value));
    return value;
  }
}
