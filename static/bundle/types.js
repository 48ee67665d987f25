/**
 * What `webgemm.bundles.contents` writes into a bundle: the table that `lookup.js` reads, and these beside it.
 * @import { Params, Problem, Tensor } from "../engine/types.js"
 *
 * @typedef {(m: number, n: number, k: number, batch: number, split: number) => number} Formula
 * @typedef {number | Formula} Count
 * @typedef {{ m: number, n: number, k: number, batch: number, alpha?: number, turns?: number[], spare?: boolean }} Sizes
 *   `turns` has `every` and `count` of products.js, for A and then for B; `spare` asks for the simplest kernel
 *
 * @typedef {object} Program One of the table's settings.
 * @property {string} kernel
 * @property {Params} params
 * @property {string[]} features
 * @property {string[]} [language] the features of WGSL that it needs
 * @property {Record<string, number>} limits
 * @property {Formula} holds whether it is right at these sizes
 * @property {Count} [parts] into which it splits K, if it comes from the general part
 * @property {number[]} [paces] for the general part's `cost`
 * @property {string} [unfit] why it is right at none of the layer's
 * @property {Record<string, number>} [constants] for its overrides, if not N, K and a baked M
 * @property {number} baked the M that its shaders take as a constant, or 0 if they take it from a uniform
 * @property {Record<string, Count>} scratch
 * @property {{ source: number, bindings: string[], groups: Count }[]} passes
 *
 * @typedef {"rows" | "columns" | "matrices" | "bytes"} Counted
 * @typedef {Omit<Tensor, Counted> & Record<Counted, Count> & { least?: Count }} AnyTensor
 *
 * @typedef {object} Layer
 * @property {Record<string, any>} fields
 * @property {Record<string, any>} [traits] what picks its shaders' parts, if it comes from the general part
 * @property {Record<string, AnyTensor>} tensors
 * @property {Problem} sample the same layer with few rows and columns
 * @property {number} mostRows
 * @property {number[]} tops the largest M of each class; the last class has no end
 * @property {number} spare the program that any device can run at any M
 *
 * @typedef {Layer & { shapes: number[][] }} WrittenLayer One that the bundle was written for.
 *   `shapes` has, for each class, the table's shapes that can stand for it, in order.
 * @typedef {Layer & { advice: (facts: Record<string, any>) => [number, number][][] }} AdvisedLayer
 *   `advice` gives each class's picks on a device, best first.
 *
 * @typedef {object} Alignment The shapes whose N and K are multiples of these, in one layout.
 * @property {number} n
 * @property {number} k
 * @property {number} shape where its grid begins in the table
 * @property {Record<number, number>} programs by form
 * @property {number} spare
 *
 * @typedef {object} Format
 * @property {Record<string, string>} precisions that which each runs as
 * @property {number} multiple of which K must be one
 * @property {boolean} blocked whether it takes `block` and `zeroPoints`
 * @property {Record<string, Varied<AnyTensor | null>>} tensors
 * @property {Record<string, Alignment[]>} layouts by `transA` and `transB`
 *
 * @typedef {object} General A table of its own, on a grid of shapes. A setting is a form and a split of K.
 * @property {Record<"rows" | "columns" | "depths", number[]>} grid
 * @property {Record<string, Format>} formats
 * @property {{ form: number, split: number, wrong_on?: string[] }[]} settings
 * @property {{ kernel: string, params: Params }[]} forms less their kernel's defaults
 * @property {{ name: string, defaults: Params }[]} kernels
 * @property {(Pick<Program, "limits" | "parts" | "holds" | "scratch" | "passes"> & { paces?: number })[]} programs
 * @property {number[][]} paces
 * @property {(...at: [...Parameters<Formula>, paces: number[]]) => number} cost a foreseen time, for ranking
 * @property {Varied<number>[]} holes the sources that can fill each
 * @property {number} spare a setting
 * @property {{ m: number, n: number }} spareTile
 * @property {Record<string, number>} sample
 * @property {Record<string, number>} allowedErrors
 * @property {Record<"size" | "elements" | "factor", number>} most
 *
 * @typedef {[file: number, offset: number] | string} Stored Where a tensor is; or bytes in base64, which repeat.
 * @typedef {{ name: string, size: number, needed: boolean, digests: number[] }} ModelFile
 *
 * @typedef {object} ModelPart
 * @property {{ name: string, nodes: string[], layer: number, parts: Record<string, Stored> }[]} products
 * @property {ModelFile[]} files
 * @property {number} blockBytes of which each has a digest
 * @property {number} valueBytes of the caller's A and C
 * @property {string} copier a shader that copies columns
 * @property {number} copierThreads
 *
 * @typedef {object} Contents
 * @property {ModelPart} [model]
 * @property {string} id
 * @property {Record<string, any>} defaults
 * @property {Record<string, unknown[]>} choices
 * @property {General} general
 * @property {WrittenLayer[]} layers
 * @property {Program[]} settings
 * @property {{ match: string, why: string }[]} reasons
 * @property {{ name: string, facts: Record<string, any> }[]} groups
 * @property {string} lines
 * @property {number[]} steps
 *
 * @typedef {object} Host A bundle on one device.
 * @property {GPUDevice} device
 * @property {Record<string, any>} info
 * @property {Record<string, any>} facts
 * @property {Contents} contents
 * @property {import("./scratch.js").Scratch} scratch
 *
 * @typedef {{ get(key: string): unknown, set(key: string, value: string): unknown }} Store
 */
/** @template T @typedef {{ by: string[], each: Record<string, T> }} Varied A value that depends on some fields. */
export {};
