import pytest

from tests.layers.files import in_brief, write_gguf
from webgemm.errors import InputError
from webgemm.layers import read_layers

EMBEDDING = {"token_embd.weight": ("Q8_0", 11, 256)}
LLAMA = EMBEDDING | {
    "blk.0.attn_norm.weight": ("F32", 256),
    "blk.0.attn_q.weight": ("Q4_K", 6, 256),
    "blk.0.attn_q.bias": ("F32", 6),
    "blk.1.attn_q.weight": ("Q4_K", 6, 256),
    "blk.0.attn_k.weight": ("Q4_0", 3, 64),
    "blk.0.attn_v.weight": ("F16", 5, 7),
    "blk.0.ffn_gate_inp.weight": ("F32", 4, 256),
    "blk.0.ffn_up.weight": ("Q5_K", 2, 256),
    "blk.0.ffn_gate.weight": ("BF16", 2, 256),
    "blk.0.ffn_down_exps.weight": ("Q4_0", 4, 2, 32),
    "output.weight": ("Q6_K", 11, 256),
}
PRODUCTS = [
    (2, "6x256 f32 weights=q4_k"),
    (1, "3x64 f32 weights=q4_0"),
    (1, "5x7 f16 trans-b"),
    (1, "4x256 f32 trans-b"),
    (1, "11x256 f32 weights=q6_k"),
]


def test_every_matrix_is_a_product_or_is_listed(tmp_path):
    found = read_layers(write_gguf(tmp_path / "m.gguf", LLAMA))
    assert in_brief(found) == PRODUCTS
    reasons = {"token_embd": "looked up", "ffn_up": "Q5_K", "ffn_gate": "BF16", "ffn_down_exps": "4 experts"}
    for omission, (name, reason) in zip(found.omitted, reasons.items(), strict=True):
        assert name in omission.names and reason in omission.reason


@pytest.mark.parametrize(("family", "products"), [("llama", [(1, "11x256 f32 weights=q8_0")]), ("bert", [])])
def test_embeddings_are_the_output_of_a_language_model_that_has_no_other(tmp_path, family, products):
    assert in_brief(read_layers(write_gguf(tmp_path / "m.gguf", EMBEDDING, family))) == products


def test_any_part_of_a_split_model_gives_it_whole(tmp_path):
    write_gguf(tmp_path / "m.gguf", LLAMA, split_max_tensors=4)
    first, second, third = sorted(tmp_path.iterdir())
    assert in_brief(read_layers(first)) == in_brief(read_layers(third)) == PRODUCTS
    second.unlink()
    with pytest.raises(InputError, match=f"cannot read .*{second.name}"):
        read_layers(first)
