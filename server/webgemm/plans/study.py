"""A sweep that a server offers to its visitors."""

from functools import cached_property

from pydantic import BaseModel

from webgemm.plans.settings import RunSettings


class Study(BaseModel):
    name: str
    settings: RunSettings
    labels: dict[str, str] = {}
    """Of the sweep file, beside the one that names the study."""

    @cached_property
    def kernels(self) -> list[str]:
        """Empty if the plan chooses them."""
        return list(dict.fromkeys([*self.settings.kernels, *(e.kernel for e in self.settings.entries)]))
