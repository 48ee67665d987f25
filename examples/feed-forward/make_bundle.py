"""Writes the two layers of all-MiniLM-L6-v2's feed-forward block into `matmul/`."""

from pathlib import Path

import webgemm

# PyTorch stores a linear layer's weights N by K.
up = webgemm.Operation(m=128, n=1536, k=384, trans_b=True, bias=True, activation="gelu")
down = webgemm.Operation(m=128, n=384, k=1536, trans_b=True, bias=True)
webgemm.bundle(Path(__file__).with_name("matmul"), operations=[up, down])
