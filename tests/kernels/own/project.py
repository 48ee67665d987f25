"""Copies of the example project, with a user's edits."""

import shutil

from tests.support import ROOT

EXAMPLE = ROOT / "examples/own-kernel"

PLAIN = """\
override TILE: u32 = 8;
struct Dims { m: u32, k: u32, n: u32 }
@group(0) @binding(0) var<uniform> dims: Dims;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;
@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.y >= dims.m || id.x >= dims.n) { return; }
  var sum = 0.0;
  for (var i = 0u; i < dims.k; i++) { sum += a[id.y * dims.k + i] * b[i * dims.n + id.x]; }
  c[id.y * dims.n + id.x] = sum;
}
"""


def edited(text, changes):
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


def project(folder, manifest=None, shader=None, source="gemm.wgsl"):
    """The example's manifest on a shader that compiles in a moment. Returns the manifest's path."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    path = folder / "gemm.toml"
    changes = {"[4, 8, 16]": "[8, 16]", "gemm.wgsl": source}
    path.write_text(edited(edited(path.read_text(), changes), manifest or {}), encoding="utf-8")
    (folder / source).write_text(edited(PLAIN, shader or {}), encoding="utf-8")
    return path
