// Picks a WebGPU GEMM setting from webgemm's downloaded table (/api/table.json), with no server.
// This file imports nothing, so it can be copied into another project. MIT licence; the table is CC0.

/**
 * @typedef {object} Query
 * @property {number} m
 * @property {number} n
 * @property {number} k
 * @property {string} [precision] f32, f16 or f16acc
 * @property {number} [alpha]
 * @property {number} [beta]
 * @property {boolean} [trans_a]
 * @property {boolean} [trans_b]
 * @property {string} [renderer] WebGL's unmasked renderer string
 * @property {string} [vendor] adapter.info.vendor
 * @property {string} [architecture] adapter.info.architecture
 * @property {string} [backend] d3d, metal or vulkan; read from the renderer if left out
 * @property {Iterable<string>} [features] adapter.features
 * @property {any} [limits] adapter.limits
 *
 * @typedef {[pattern: string, name: string][]} Rules
 * @typedef {Query & {backend: string, picks: [setting: number, runs: number][]}} Cell
 * @typedef {{kernel: string, kernel_version: number, params: Record<string, number | string>}} Setting
 *
 * @typedef {object} Table
 * @property {number} format
 * @property {{vendors: Rules, backends: Rules, architectures: Record<string, Rules>, software: string,
 *   stand_ins: string, maker: string, generic: string, transpose: number, factor: number}} rules
 * @property {Record<string, number>} core_limits
 * @property {(Setting & {features: string[], limits: Record<string, number>[]})[]} settings
 * @property {Record<string, number[]>} defaults
 * @property {Record<string, Cell[]>} groups
 * @property {Record<string, number[]>} wrong
 */

const TABLE_FORMAT = 1;

/** @param {string} text */
const slug = (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join("-");

/** @param {string} pattern @param {string} text */
const matches = (pattern, text) => new RegExp(pattern, "i").test(text);

/** @param {Rules} rules @param {string} text */
const firstMatch = (rules, text) => rules.find(([pattern]) => matches(pattern, text))?.[1] ?? "";

/** The slugs that the renderer's GPU could have, most exact first. @param {Table} table @param {string} text */
function modelSlugs({ rules }, text) {
  const fromFirefox = /^ANGLE \([^,]+,[^,]+\)$/.test(text) && matches(rules.stand_ins, text);
  if (fromFirefox || text.endsWith("or similar")) return [];
  const parts = text.split(/[(),/:;]| Direct3D| OpenGL| x86|Gallium [\d.]+ on|Mesa(?: DRI)?|Turnip/);
  return parts.flatMap((part) => {
    const name = part.trim().replace(new RegExp(rules.maker, "i"), "");
    // "Radeon Graphics" is told apart by a code name further on.
    const chips = matches(`^(${rules.generic})$`, name) ? (text.match(/\w[\w.-]*/g) ?? []) : [];
    return [...chips.map((chip) => `${name} ${chip}`), name, `GeForce ${name}`].map(slug);
  });
}

/** @param {Table} table @param {Query} query */
function identify(table, query) {
  const { rules } = table;
  const text = (query.renderer ?? "")
    .replace(/\((R|TM|C)\)|[®™]/gi, " ")
    .replace(/\s+/g, " ")
    .trim();
  const named = matches(rules.software, text) ? "" : firstMatch(rules.vendors, text);
  const vendor = firstMatch(rules.vendors, query.vendor ?? "") || slug(query.vendor ?? "") || named;
  const models = vendor === named ? modelSlugs(table, text).map((model) => `${vendor}-${model}`) : [];
  const gpu = models.find((model) => table.groups[`model:${model}`] || table.wrong[model]);
  const inferred = models.length ? firstMatch(rules.architectures[vendor] ?? [], text) : "";
  const given = slug(query.architecture ?? "");
  const architecture = (given === vendor ? "" : given) || inferred;
  const onMac = vendor === "apple" || text.includes("OpenGL Engine");
  const underWebGl =
    firstMatch(rules.backends, text.split(",").at(-1) ?? "") || firstMatch(rules.backends, text);
  const api = query.backend?.toLowerCase() || (onMac ? "metal" : named && underWebGl);
  const backend = api.replace(/^d3d.*/, "d3d").replace(/^opengl.*/, "vulkan");
  const unnamed = models.length ? "" : `unnamed.${slug(`${vendor} ${architecture}`)}`;
  return { gpu: gpu ?? unnamed, vendor, architecture, backend };
}

/** @param {Table} table @param {Query} a @param {Query} b */
function distance({ rules }, a, b) {
  const sizes = [a.m / b.m, a.n / b.n, a.k / b.k].reduce((sum, ratio) => sum + Math.abs(Math.log2(ratio)), 0);
  const transposes = Number(!a.trans_a !== !b.trans_a) + Number(!a.trans_b !== !b.trans_b);
  const factors = Number((a.alpha ?? 1) !== (b.alpha ?? 1)) + Number((a.beta ?? 0) !== (b.beta ?? 0));
  return sizes + rules.transpose * transposes + rules.factor * factors;
}

/**
 * The setting to use, by the rules of /api/best. Null if none can run within the features and limits.
 * @param {Table} table
 * @param {Query} query
 * @returns {(Setting & {match: string, runs: number}) | null}
 */
export function lookup(table, query) {
  if (table.format !== TABLE_FORMAT) throw new Error(`this module reads table format ${TABLE_FORMAT} only`);
  const precision = query.precision ?? "f32";
  if (!Object.hasOwn(table.defaults, precision)) throw new RangeError(`unknown precision ${precision}`);
  if (![query.m, query.n, query.k].every((size) => size >= 1)) {
    throw new RangeError("m, n and k must each be 1 or more");
  }
  const { gpu, vendor, architecture, backend } = identify(table, query);
  const features = new Set(query.features);

  /** @param {number} place @param {string} match @param {number} runs */
  function offer(place, match, runs) {
    const { features: needs, limits, ...setting } = table.settings[place];
    const fits = Object.entries(limits[(query.trans_a ? 2 : 0) + (query.trans_b ? 1 : 0)]).every(
      ([name, needed]) => needed <= (query.limits?.[name] ?? table.core_limits[name] ?? 0),
    );
    // A model's own picks have already been weighed against its reports of wrong answers.
    const suspect = match !== "model" && table.wrong[gpu]?.includes(place);
    return fits && !suspect && needs.every((name) => features.has(name)) ? { ...setting, match, runs } : null;
  }

  const scopes = { model: gpu, architecture: `${vendor}:${architecture}`, vendor };
  for (const [match, name] of Object.entries(scopes)) {
    const cells = (table.groups[`${match}:${name}`] ?? [])
      .filter((cell) => cell.precision === precision && ["", backend].includes(cell.backend))
      .sort(
        (a, b) =>
          Number(!a.backend) - Number(!b.backend) ||
          distance(table, query, a) - distance(table, query, b) ||
          b.m * b.n * b.k - a.m * a.n * a.k,
      );
    const found = cells.flatMap((cell) => cell.picks.map(([place, runs]) => offer(place, match, runs)));
    if (found.some(Boolean)) return found.find(Boolean) ?? null;
  }
  return table.defaults[precision].map((place) => offer(place, "default", 0)).find(Boolean) ?? null;
}
