/**
 * What `webgemm.bundles.contents` writes into a bundle.
 * @import { Params, Problem, Tensor } from "../engine/types.js"
 *
 * @typedef {number | ((m: number) => number)} Count
 * @typedef {{ kernel: string, params: Params, features: string[], limits: Record<string, number> }} Setting
 * @typedef {{ source: number, bindings: string[], groups: Count }} OpenPass
 * @typedef {{ setting: number, scratch: Record<string, Count>, passes: OpenPass[], baked?: number }} OpenProgram
 *   `baked` is the only M that it runs at
 * @typedef {[program: number, reason: number]} Advised
 *
 * @typedef {object} Layer
 * @property {Record<string, any>} fields
 * @property {Record<string, Omit<Tensor, "rows" | "columns" | "bytes"> & Record<"rows" | "columns" | "bytes", Count>>} tensors
 * @property {Problem} sample the same layer with few rows and columns
 * @property {number} mostRows
 * @property {number[]} tops the largest M of each class; the last class has no end
 * @property {OpenProgram[]} programs the first is the spare, which any device can run at any M
 * @property {Advised[][][]} advice by ranking, then by class, best first
 *
 * @typedef {{ name: string, adapter: Record<string, string | boolean>, ranking: number }} Group
 * @typedef {object} Contents
 * @property {string} id
 * @property {Record<string, any>} defaults
 * @property {Group[]} groups narrowest first
 * @property {Layer[]} layers
 * @property {Setting[]} settings
 * @property {{ match: string, why: string }[]} reasons
 * @property {(number | string)[][]} sources
 *
 * @typedef {{ get(key: string): unknown, set(key: string, value: string): unknown }} Store
 */
export {};
