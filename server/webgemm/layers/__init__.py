"""The products that a trained model holds, read from its ONNX or GGUF file."""

from webgemm.layers.inventory import Inventory, Layer, Omission
from webgemm.layers.reading import read_layers

__all__ = ["Inventory", "Layer", "Omission", "read_layers"]
