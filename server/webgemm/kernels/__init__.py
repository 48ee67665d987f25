"""GEMM kernels: one declaration and one template a family, rendered to a program."""

from webgemm.kernels.catalogue import Catalogue, catalogue_version, find_kernel, kernels
from webgemm.kernels.declaration import Kernel

__all__ = ["Catalogue", "Kernel", "catalogue_version", "find_kernel", "kernels"]
