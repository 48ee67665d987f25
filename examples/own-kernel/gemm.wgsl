// C = A * B, row-major. A workgroup stages a square tile of A and of B in shared memory.

const TILE = 8u;

struct Dims { m: u32, k: u32, n: u32 }

@group(0) @binding(0) var<uniform> dims: Dims;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

var<workgroup> tile_a: array<array<f32, TILE>, TILE>;
var<workgroup> tile_b: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) own: vec3u) {
  var sum = 0.0;
  for (var start = 0u; start < dims.k; start += TILE) {
    tile_a[own.y][own.x] = select(0.0, a[id.y * dims.k + start + own.x], start + own.x < dims.k);
    tile_b[own.y][own.x] = select(0.0, b[(start + own.y) * dims.n + id.x], start + own.y < dims.k);
    workgroupBarrier();
    for (var i = 0u; i < TILE; i++) {
      sum += tile_a[own.y][i] * tile_b[i][own.x];
    }
    workgroupBarrier();
  }
  if (id.y < dims.m && id.x < dims.n) {
    c[id.y * dims.n + id.x] = sum;
  }
}
