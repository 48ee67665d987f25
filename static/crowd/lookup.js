// Picks a WebGPU GEMM setting from webgemm's downloaded table (/api/table.json), with no server.
// This file imports nothing, so it can be copied into another project. It follows server/webgemm/advice
// step by step, with every constant taken from the table. MIT licence; the table is CC0.

/**
 * @typedef {object} Query
 * @property {number} m
 * @property {number} n
 * @property {number} k
 * @property {string} [precision] f32, f16, f16acc, i8 or f32split
 * @property {number} [alpha]
 * @property {number} [beta]
 * @property {boolean} [trans_a]
 * @property {boolean} [trans_b]
 * @property {number} [batch]
 * @property {boolean} [bias]
 * @property {string} [activation]
 * @property {string} [weights]
 * @property {number} [block]
 * @property {boolean} [zero_points]
 * @property {string} [renderer] WebGL's unmasked renderer string
 * @property {string} [vendor] adapter.info.vendor
 * @property {string} [architecture] adapter.info.architecture
 * @property {string} [backend] d3d, metal or vulkan; read from the renderer if left out
 * @property {Iterable<string>} [features] adapter.features
 * @property {any} [limits] adapter.limits
 *
 * @typedef {[pattern: string, name: string][]} Rules
 * @typedef {Record<string, any>} Op an operation with every field
 * @typedef {Record<string, any>} Params
 * @typedef {[setting: number, runs: number, share: number]} Pick
 * @typedef {Query & {backend: string, picks: Pick[], trust?: number, outdated?: boolean}} Cell
 * @typedef {{kernel: string, kernel_version: number, params: Params}} Setting
 * @typedef {Setting & {features: string[], limits: Record<string, number>[]}} Listed
 * @typedef {{setting: Listed, share: number, match: string, runs: number}} Ranked
 *
 * @typedef {object} Advice
 * @property {Record<string, {anchors: Query[], ahead: Record<number, number[][]>, tilings: number[]}>} families
 * @property {Record<string, {cores: number, draws: [tilings: number[], count: number][]}>} classes
 * @property {number} every_tiling
 * @property {string[]} contenders
 * @property {Op} plain
 * @property {Record<string, number>} cores
 * @property {Record<string, number>} likeness
 * @property {Record<string, number>} shares
 * @property {Record<string, number>} costs
 * @property {Record<string, number>} limits
 *
 * @typedef {object} Table
 * @property {number} format
 * @property {{vendors: Rules, backends: Rules, architectures: Record<string, Rules>, software: string,
 *   stand_ins: string, maker: string, generic: string, transpose: number, factor: number}} rules
 * @property {Record<string, number>} core_limits
 * @property {Listed[]} settings
 * @property {Record<string, number[]>} defaults
 * @property {Record<string, Cell[]>} groups
 * @property {Record<string, number[]>} wrong
 * @property {Advice} advice
 */

const TABLE_FORMAT = 1;

/** @param {string} text */
const slug = (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join("-");

/** @param {string} pattern @param {string} text */
const matches = (pattern, text) => new RegExp(pattern, "i").test(text);

/** @param {Rules} rules @param {string} text */
const firstMatch = (rules, text) => rules.find(([pattern]) => matches(pattern, text))?.[1] ?? "";

/** The slugs that the renderer's GPU could have, most exact first. @param {Table} table @param {string} text @param {string} architecture */
function modelSlugs({ rules }, text, architecture) {
  const fromFirefox = /^ANGLE \([^,]+,[^,]+\)$/.test(text) && matches(rules.stand_ins, text);
  if (fromFirefox || text.endsWith("or similar")) return [];
  const parts = text.split(/[(),/:;]| Direct3D| OpenGL| x86|Gallium [\d.]+ on|Mesa(?: DRI)?|Turnip/);
  return parts.flatMap((part) => {
    const name = part.trim().replace(new RegExp(rules.maker, "i"), "");
    // "Radeon Graphics" is told apart by a code name further on, or else by its architecture.
    const chips = matches(`^(${rules.generic})$`, name)
      ? [...(text.match(/\w[\w.-]*/g) ?? []), architecture]
      : [];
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
  const stated = slug(query.architecture ?? "");
  const given = stated === vendor ? "" : stated;
  const names = vendor === named ? modelSlugs(table, text, given) : [];
  const inferred = names.length ? firstMatch(rules.architectures[vendor] ?? [], text) : "";
  // A laptop can run WebGL on one of a vendor's GPUs and WebGPU on another.
  const differ = given && inferred && given.replaceAll("-", "") !== inferred.replaceAll("-", "");
  const another = differ && ["nvidia", "amd", "intel"].includes(vendor);
  const models = another ? [] : names.map((model) => `${vendor}-${model}`);
  const gpu = models.find(
    (model) =>
      table.groups[`model:${model}`] || table.groups[`quantised:model:${model}`] || table.wrong[model],
  );
  const architecture = given || inferred;
  const onMac = vendor === "apple" || text.includes("OpenGL Engine");
  const underWebGl =
    firstMatch(rules.backends, text.split(",").at(-1) ?? "") || firstMatch(rules.backends, text);
  const api = query.backend?.toLowerCase() || (onMac ? "metal" : named && underWebGl);
  const backend = api.replace(/^d3d.*/, "d3d").replace(/^opengl.*/, "vulkan");
  const unnamed = models.length ? "" : `unnamed.${slug(`${vendor} ${architecture}`)}`;
  return { gpu: gpu ?? unnamed, vendor, architecture, backend };
}

/** @param {Op} op */
const thinnest = (op) => Math.min(op.m, op.n, op.k);

/** @param {Advice} advice @param {Op} op */
function kindOf({ likeness }, op) {
  const thin = thinnest(op);
  if (thin > likeness.thin || Math.max(op.m, op.n, op.k) < likeness.long * thin) return "square";
  return op.m === thin ? "few rows" : op.n === thin ? "few columns" : "short K";
}

/** @param {Advice} advice @param {Op} a @param {Op} b */
function distance({ likeness }, a, b) {
  /** @param {string[]} names */
  const differing = (...names) => names.filter((name) => a[name] !== b[name]).length;
  return (
    ["m", "n", "k", "batch"].reduce((sum, size) => sum + Math.abs(Math.log2(a[size] / b[size])), 0) +
    likeness.transpose * differing("trans_a", "trans_b") +
    likeness.weights * differing("weights") +
    likeness.factor * differing("alpha", "beta", "bias", "activation", "block", "zero_points") +
    (b.outdated ? likeness.outdated : 0)
  );
}

/** Those of the operation's kind, nearest first. @param {Advice} advice @param {Op} op @param {Op[]} others */
function nearest(advice, op, others) {
  return others
    .map((other, place) => /** @type {Op} */ ({ ...advice.plain, ...other, place }))
    .filter((other) => kindOf(advice, other) === kindOf(advice, op))
    .map((other) => /** @type {Op} */ ({ ...other, away: distance(advice, op, other) }))
    .sort((a, b) => Math.round(1e6 * (a.away - b.away)) || b.m * b.n * b.k - a.m * a.n * a.k);
}

/** @param {Params} p @param {Op} op */
const tiles = (p, op) => op.batch * Math.ceil(op.m / p.tile_m) * Math.ceil(op.n / p.tile_n);

/** The expected time of a setting of `tiled`. @param {Advice} advice @param {Params} p @param {Op} op @param {number} cores */
function microseconds({ costs: c, limits }, p, op, cores) {
  const [outputs, tile] = [p.outputs_m * p.outputs_n, p.tile_m * p.tile_n];
  const threads = (tile / outputs) * p.slices;
  const parts = Math.max(1, Math.min(p.split_k, Math.floor(op.k / p.tile_k)));
  const waves = (tiles(p, op) * parts) / cores;
  const load = cores === limits.fitted_cores || waves <= 1 ? Math.ceil(waves) : waves + 0.5;
  const quantised = op.weights !== "dense";
  const decodes = quantised && !p.repack ? 1 : 0;
  const registers = outputs + c.spare_registers + c.decoding_registers * decodes;
  const resident = Math.min(load, Math.max(1, Math.floor(c.core_registers / (threads * registers))));
  const ragged = op.n % 4 || op.k % 4 ? 1 : 0;
  const bAlongK = op.trans_b || quantised;
  /** @param {number} staged @param {string} side @param {boolean} alongK */
  const loading = (staged, side, alongK) =>
    staged
      ? c.staging / p[`tile_${side}`]
      : ((c.unstaged + c.load_wait / p.unroll) / p[`outputs_${side}`]) * (alongK ? c.strided : 1);
  const awkward = p.repack ? 1 : (1 + c.misaligned * ragged) * (1 + c.no_scatter * (1 - p.scatter));
  const work =
    (1 +
      (loading(p.shared_a, "n", !op.trans_a) + loading(p.shared_b, "m", bAlongK)) * awkward +
      (decodes * (c.decoding + c.block_header / p.tile_k)) / p.tile_m +
      c.shared_read * (1 / p.outputs_m + 1 / p.outputs_n) +
      (c.barrier * p.slices) / (p.tile_k * outputs) +
      c.no_prefetch * (2 - p.prefetch)) *
    Math.hypot(1, (c.starved_warps * 32) / (resident * threads));
  const depth = (op.k / parts) * work + c.store_depth * p.slices + c.unhidden_store_depth / resident;
  const [split, bToo] = [parts > 1 ? 1 : 0, ragged || bAlongK ? 1 : 0];
  const moved = 4 * split * (parts + 1) * op.m * op.n + 8 * p.repack * (op.m + bToo * op.n) * op.k;
  const waiting = c.launch + c.pass * (split + p.repack * (1 + bToo)) + (c.wave * load) / resident;
  return waiting + (2 * load * tile * depth) / c.flops + (op.batch * moved) / (c.bytes * cores);
}

/**
 * Each tiling with the split of K and the repacking that suit the product, fastest first.
 * @param {Advice} advice @param {Listed[]} tilings @param {Op} op @param {number} cores
 */
function fastestForms(advice, tilings, op, cores) {
  const { most_split, least_depth, most_partials } = advice.limits;
  const most = Math.max(
    1,
    Math.min(most_split, op.k / least_depth, most_partials / (op.batch * op.m * op.n)),
  );
  const copies = (op.n % 4 || op.k % 4) && op.weights === "dense" ? [{}, { repack: 1 }] : [{}];
  const splits = Array.from({ length: Math.floor(Math.log2(most)) + 1 }, (_, power) => 2 ** power);
  /** @param {(Listed & {time: number})[]} forms */
  const byTime = (forms) => forms.sort((a, b) => a.time - b.time);
  /** @param {Listed} tiling */
  const forms = (tiling) =>
    splits
      .flatMap((split_k) => copies.map((copy) => ({ ...tiling.params, split_k, ...copy })))
      .map((params) => ({ ...tiling, params, time: microseconds(advice, params, op, cores) }));
  return byTime(tilings.map((tiling) => byTime(forms(tiling))[0]));
}

/**
 * How much of its standing a setting keeps on another product.
 * @param {Advice} advice @param {Listed[]} tilings @param {Setting} setting @param {Op[]} ops measured, wanted @param {number} cores
 */
function carries(advice, tilings, { kernel, params: p }, ops, cores) {
  const { likeness } = advice;
  /** @param {(op: Op) => number} value */
  const change = (value) => value(ops[1]) / value(ops[0]);
  const kind = kindOf(advice, ops[1]);
  const doublings = Math.log2(change((op) => 2 ** Math.ceil(Math.log2(thinnest(op)))));
  const asThin = kind === "square" ? 1 : likeness.other_thinness ** Math.abs(doublings);
  if (kernel === "tiled") {
    const every = tilings.slice(0, advice.every_tiling);
    const [before, now] = ops.map(
      (op) => fastestForms(advice, every, op, cores)[0].time / microseconds(advice, p, op, cores),
    );
    const away = distance(advice, ops[1], { ...ops[0], outdated: false });
    const fading = cores === advice.limits.fitted_cores ? 1 + away / likeness.fading : 1;
    return asThin * Math.min(1, now / before ** (1 / fading));
  }
  if (p.tile_m && p.tile_n) {
    const [before, now] = ops.map((op) => (tiles(p, op) * (p.split_k ?? 1)) / cores);
    const inside = change((op) => (op.batch * op.m * op.n) / tiles(p, op));
    const fill = Math.min(1, (inside * Math.min(1, now)) / Math.min(1, before));
    return (asThin * fill) / Math.max(1, Math.min(now, likeness.enough_tiles) / before) ** likeness.too_fine;
  }
  if (kind === "square") return 1;
  const layout = kind === "few columns" ? "trans_a" : "trans_b";
  const longer = change((op) => (op.batch * op.m * op.n) / thinnest(op));
  return (
    asThin * (ops[0][layout] === ops[1][layout] ? 1 : likeness.other_layout) * Math.sqrt(Math.min(1, longer))
  );
}

/** @param {Setting} setting */
const nameOf = ({ kernel, params }) => `${kernel} ${Object.values(params)}`;

/** The query's operation, with every field. @param {Advice} advice @param {Op} query @returns {Op} */
function operationOf(advice, query) {
  const { m, n, k, precision = "f32" } = query;
  if (![m, n, k].every((size) => size >= 1)) throw new RangeError("m, n and k must each be 1 or more");
  const rest = Object.entries(advice.plain).map(([name, usual]) => [name, query[name] ?? usual]);
  return { m, n, k, precision, ...Object.fromEntries(rest) };
}

/**
 * The setting to use, by the rules of /api/best. Null if none can run within the features and limits.
 * @param {Table} table
 * @param {Query} query
 * @returns {(Setting & {match: string, runs: number, safe_range?: {max_abs_input: number}}) | null}
 */
export function lookup(table, query) {
  const { advice, settings } = table;
  if (table.format !== TABLE_FORMAT) throw new Error(`this module reads table format ${TABLE_FORMAT} only`);
  if (!advice) throw new Error("this table is older than this module; download /api/table.json again");
  const { shares } = advice;
  const op = operationOf(advice, query);
  const prefix = op.weights === "dense" ? "" : "quantised:";
  if (!Object.hasOwn(advice.families, prefix + op.precision)) {
    throw new RangeError(`unknown precision ${op.precision} for ${op.weights} weights`);
  }
  const family = advice.families[prefix + op.precision];
  const tilings = family.tilings.map((place) => settings[place]);
  const { gpu, vendor, architecture, backend } = identify(table, query);
  const features = new Set(query.features);
  const wrong = new Set(table.wrong[gpu]?.map((place) => nameOf(settings[place])));

  /** A model's own picks have already been weighed against its reports of wrong answers. @param {Listed} setting */
  const usable = (setting, match = "default") =>
    (match === "model" || !wrong.has(nameOf(setting))) &&
    setting.features.every((name) => features.has(name)) &&
    Object.entries(setting.limits[(op.trans_a ? 2 : 0) + (op.trans_b ? 1 : 0)]).every(
      ([name, needed]) => needed <= (query.limits?.[name] ?? table.core_limits[name] ?? 0),
    );

  const scopes = Object.entries({ model: gpu, architecture: `${vendor}:${architecture}`, vendor });
  const assumed = Object.hasOwn(advice.classes, vendor) ? advice.classes[vendor] : advice.classes.unknown;
  const sized = scopes.find(([match, name]) => advice.cores[`${match}:${name}`]);
  const cores = sized ? advice.cores[sized.join(":")] : assumed.cores;
  const fitted = sized && vendor === "nvidia" && cores === advice.limits.fitted_cores;

  /** @type {Ranked[]} */
  const ranked = [];
  const judged = new Set();
  /** @type {number | undefined} The share that the nearest search found within the caller's limits. */
  let withinReach;
  for (const [match, name] of scopes) {
    for (const on of new Set([backend, ""])) {
      const group = table.groups[`${prefix}${match}:${name}`] ?? [];
      const cells = group.filter((cell) => cell.precision === op.precision && cell.backend === on);
      const near = nearest(advice, op, cells).slice(0, advice.limits.operations);
      for (const cell of near) {
        const further = fitted ? 1 : shares.past_nearest ** (cell.away - near[0].away);
        const weight =
          shares[match] *
          (on ? 1 : shares.any_backend) *
          shares.doubling ** cell.away *
          (cell.trust ?? 1) *
          further;
        const picks = /** @type {Pick[]} */ (cell.picks).filter(([place]) => usable(settings[place], match));
        withinReach ??= picks.find(([place]) => advice.contenders.includes(settings[place].kernel))?.[2] ?? 1;
        for (const [place, runs, share] of picks) {
          // The narrowest group that timed a setting on an operation has the last word on it.
          const claim = `${place} ${Object.values(operationOf(advice, cell))} ${cell.outdated}`;
          if (judged.has(claim)) continue;
          judged.add(claim);
          const kept = carries(advice, tilings, settings[place], [cell, op], cores);
          ranked.push({ setting: settings[place], share: weight * share * kept, match, runs });
        }
      }
    }
  }
  ranked.sort((a, b) => b.share - a.share);

  const drawn = tilings.length ? assumed.draws : [];
  const fallback = [
    ...family.ahead[assumed.cores][nearest(advice, op, family.anchors)[0].place].map(
      (place) => settings[place],
    ),
    ...drawn.flatMap(([own, count]) =>
      fastestForms(
        advice,
        own.map((place) => tilings[place]),
        op,
        assumed.cores,
      ).slice(0, count),
    ),
    ...(table.defaults[prefix + op.precision] ?? []).map((place) => settings[place]),
  ].find((setting) => usable(setting));
  const usual =
    shares[!fitted ? "default" : sized[0] === "model" ? "fitted_model_default" : "fitted_default"];
  const share = Math.max(shares.least_default, usual * (withinReach ?? 1));
  // A default that is also the best measured is credited to its runs.
  if (
    fallback &&
    !(ranked.length && (ranked[0].share >= share || nameOf(ranked[0].setting) === nameOf(fallback)))
  ) {
    ranked.unshift({ setting: fallback, share, match: "default", runs: 0 });
  }
  if (!ranked.length) return null;

  const [{ setting, match, runs }] = ranked;
  const found = {
    kernel: setting.kernel,
    kernel_version: setting.kernel_version,
    params: setting.params,
    match,
    runs,
  };
  if (op.precision !== "f16acc") return found;
  const most = Math.sqrt(advice.limits.largest_f16 / (op.k * Math.max(1, Math.abs(op.alpha))));
  return { ...found, safe_range: { max_abs_input: Math.floor(1e4 * most) / 1e4 } };
}
