"""The run file, which the page, the sweep, the upload and the dump all use."""

from contextlib import suppress
from typing import Any, Self
from uuid import UUID

from pydantic import (
    Field,
    StrictBool,
    StrictFloat,
    StrictStr,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from webgemm.model.environment import Environment, Name
from webgemm.model.keeping import Note, Open
from webgemm.model.operation import FORMAT_2_FIELDS, Operation
from webgemm.model.result import Api, Finite, Result, StoredParams

FORMAT = 2
"""The newest. A run is written in the oldest format that can describe its operations."""
MAX_RESULTS = 20_000
MAX_PROBES = 5_000


class Probe(Open):
    """One measured property of the GPU; `value` is null where it could not be measured."""

    name: Name
    params: StoredParams = {}
    value: Finite | None = None
    unit: Name = ""
    api: Note[StrictStr] = None
    reason: Note[StrictStr] = Field(default=None, description="why there is no value")
    low: Note[StrictFloat] = Field(default=None, description="with `high`, the value's 95% interval")
    high: Note[StrictFloat] = None
    samples: Note[list[StrictFloat]] = None
    timer: Note[StrictStr] = None
    variant: Note[dict[str, Any]] = Field(default=None, description="the form of the workload that won")
    verdict: Note[StrictStr] = Field(default=None, description="whether a tip helps")
    observed: Note[Any] = Field(default=None, description="what a shader gave, where a tip is about values")
    spent_s: Note[StrictFloat] = None


def _without_later_fields(fields: Any) -> tuple[Any, dict[str, Any]]:
    """A result's fields, and those of them that are no part of its operation after all."""
    if not isinstance(fields, dict):
        return fields, {}
    with suppress(ValidationError):
        Operation.model_validate(fields)
        return fields, {}
    rest = dict(fields)
    return rest, {name: rest.pop(name) for name in FORMAT_2_FIELDS if name in rest}


class Run(Open):
    format: int
    id: UUID
    plan: Name
    environment: Environment
    results: list[Result] = Field(max_length=MAX_RESULTS)
    probes: list[Probe] = Field(default=[], max_length=MAX_PROBES)
    created: Note[StrictStr] = Field(default=None, description="when it began, in UTC")
    settings: Note[dict[str, Any]] = Field(default=None, description="what was asked for, with the seed")
    shard: Note[StrictStr] = Field(default=None, description="I/N")
    merged_from: Note[list[StrictStr]] = Field(default=None, description="the ids of the shards")
    unfinished: Note[StrictBool] = None
    labels: Note[dict[str, StrictStr]] = Field(default=None, description="a user's own words for it")
    manifests: Note[dict[str, list[StrictStr]]] = Field(
        default=None, description="where each user's kernel may be found; never uploaded"
    )

    @field_validator("format", mode="before")
    @classmethod
    def _known_format(cls, value: Any) -> Any:
        if isinstance(value, int) and value > FORMAT:
            raise ValueError(f"{value} is newer than this webgemm reads ({FORMAT}); upgrade webgemm")
        if value not in range(1, FORMAT + 1):
            raise ValueError(f"must be from 1 to {FORMAT}")
        return value

    @field_validator("results", mode="wrap")
    @classmethod
    def _as_format_1_meant(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        """A format 1 file may use the later fields' names for notes of its own."""
        try:
            return validate(value)
        except ValidationError:
            if info.data.get("format") != 1 or not isinstance(value, list):
                raise
        parts = list(map(_without_later_fields, value))
        results = validate([fields for fields, _ in parts])
        for result, (_, notes) in zip(results, parts, strict=True):
            result.model_extra.update(notes)
        return results

    @model_validator(mode="after")
    def _format_suits_the_results(self) -> Self:
        self.format = self._format_needed(self.format)
        return self

    @field_serializer("format")
    def _format_needed(self, given: int) -> int:
        # Results share a few operations, and an identity is much cheaper to take than a hash.
        operations = {id(result.operation): result.operation for result in self.results}
        return max([given, *(op.run_format for op in operations.values())])

    def operations(self) -> list[Operation]:
        """The operations that have a published figure, in the order they were measured."""
        return list(dict.fromkeys(result.operation for result in self.results if result.published))

    def winner(self, operation: Operation, api: Api | None = None) -> Result | None:
        """Our own fastest published result."""
        ours = [r for r in self.results if r.ours and r.published and api in (None, r.api)]
        return max((r for r in ours if r.operation == operation), key=lambda r: r.gflops or 0, default=None)

    def needed_flags(self, result: Result) -> bool:
        """Whether an ordinary visitor's browser could not have given this figure."""
        flags = " ".join(self.environment.flags)
        return (
            any(feature.startswith("chromium-experimental") for feature in result.features)
            or ("shader-f16" in result.features and "vulkan_enable_f16_on_nvidia" in flags)
            or "disable_robustness" in flags
        )
