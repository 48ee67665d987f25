"""The layers of three language models, with 4-bit weights in blocks of 32."""

from webgemm.layers.inventory import Inventory, Layer, Omission


def _llama(
    name: str, *, blocks: int, width: int, keys: int, hidden: int, words: int, slices: int
) -> Inventory:
    """The output matrix is cut into slices about as large as the other layers, which any device can bind."""
    products = [
        ("query, attention output", 2 * blocks, width, width),
        ("key, value", 2 * blocks, keys, width),
        ("gate, up", 2 * blocks, hidden, width),
        ("down", blocks, width, hidden),
        ("output, in slices", slices, words // slices, width),
    ]
    return Inventory(
        name=f"{name} in q4",
        layers=tuple(
            Layer(names=names, count=count, n=n, k=k, weights="q4") for names, count, n, k in products
        ),
        omitted=(Omission(count=blocks, reason="attention, whose cost grows with the context"),),
    )


LLAMA_3_8B = _llama("Llama 3 8B", blocks=32, width=4096, keys=1024, hidden=14336, words=128256, slices=8)
LLAMA_3_1B = _llama("Llama 3.2 1B", blocks=16, width=2048, keys=512, hidden=8192, words=128256, slices=16)
SMOLLM2_135M = _llama("SmolLM2 135M", blocks=30, width=576, keys=192, hidden=1536, words=49152, slices=16)

TYPICAL = (LLAMA_3_8B, LLAMA_3_1B, SMOLLM2_135M)
"""Largest first."""
