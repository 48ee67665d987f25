"""How a kernel family is declared: its parameters, constraints, passes and good starting settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

from webgemm.errors import InputError, choose, quoted
from webgemm.kernels.blueprint import Blueprint, ComputeBlueprint
from webgemm.kernels.sizes import Sizes
from webgemm.kernels.timing import Cut
from webgemm.model import BLAS_FIELDS, CORE_LIMITS, Environment, Operation, Params, Precision, Program, Value

Setting = SimpleNamespace
"""A value for each parameter, read as attributes: `p.tile_m`."""

_SWITCH_WORDS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


@dataclass(frozen=True)
class Param:
    name: str
    values: tuple[Value, ...]
    default: Value
    about: str

    def read(self, typed: object) -> Value:
        """The declared value that a person's text, or a value from a file, stands for."""
        text = str(typed).strip().lower()
        for value in self.values:
            if text == str(value).lower() or ({*self.values} <= {0, 1} and _SWITCH_WORDS.get(text) == value):
                return value
        allowed = ", ".join(map(str, self.values))
        raise InputError(f"{self.name} cannot be {quoted(typed)}; choose from: {allowed}")


@dataclass(frozen=True)
class Constraint:
    name: str
    reason: str
    holds: Callable[[Setting], bool]


def thread_range(threads: Callable[[Setting], int], fewest: int) -> Constraint:
    reason = f"a workgroup must have {fewest} to 1,024 threads"
    return Constraint("threads", reason, lambda p: fewest <= threads(p) <= 1024)


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    api: Literal["webgpu", "webgl2"]
    version: int
    """Raised when a template change moves timings, so that old and new results do not pool."""
    summary: str
    precisions: tuple[Precision, ...]
    blueprint: Callable[[Setting, Operation], Blueprint]
    params: tuple[Param, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    """Tested in order, so each may rely on those before it."""
    presets: Mapping[str, Params] = field(default_factory=dict)
    """Named settings, each given by its differences from the defaults."""
    tilings: Callable[[Operation], Sequence[Params]] = lambda op: ()
    """Settings, less their split of K, that win on some product like this one. Each has its paces."""
    small_tilings: Callable[[Operation], Sequence[Params]] = lambda op: ()
    """Those to try on other vendors' compilers, whose GPUs have fewer registers."""
    cut: Callable[[Setting, Operation], Cut] | None = None
    on_a_cpu: Callable[[Operation], Sequence[Params]] | None = None
    """What takes the tilings' place on a software renderer."""
    suggest: Callable[[Operation, Environment], Sequence[Params]] | None = None
    """Other settings to begin a search with, best first. A family with neither begins at its defaults."""
    coupled: tuple[tuple[str, ...], ...] = ()
    """Parameters that a search should also step up or down together."""
    role: Literal["baseline", "contender", "classic"] = "contender"
    """A baseline is timed but not searched; a classic is tried once the contenders have had their turn."""
    credit: str = ""
    implements: tuple[str, ...] = BLAS_FIELDS
    """The fields of a variant that its shaders heed. It refuses an operation that uses any other."""
    needs: tuple[str, ...] = ()
    """Those that an operation must use, for a kernel that has no plain form."""
    any_size: bool = False
    """Whether its blueprint and templates take M, N and K as `Size`s, as bundles need."""
    fingerprint: str | None = None
    """A user's kernel has one, which changes with any edit to its manifest or its shader."""

    @property
    def own(self) -> bool:
        return self.fingerprint is not None

    @cached_property
    def space(self) -> dict[str, tuple[Value, ...]]:
        return {param.name: param.values for param in self.params}

    @cached_property
    def defaults(self) -> Params:
        return {param.name: param.default for param in self.params}

    def resolve(self, given: Mapping[str, object]) -> Params:
        """A whole, valid setting from some of its values as people type them."""
        declared = {param.name: param for param in self.params}
        params = dict(self.defaults)
        for typed, value in given.items():
            name = choose(f"{self.name} parameter", typed, declared)
            params[name] = declared[name].read(value)
        if broken := self.broken_constraint(params):
            raise InputError(f"{self.name}: {broken.reason} (constraint {broken.name})")
        return params

    def resolve_typed(self, assignments: Sequence[str], base: Mapping[str, object]) -> Params:
        """`base` with changes typed as NAME=VALUE."""
        given = dict(base)
        for assignment in assignments:
            name, equals, value = assignment.partition("=")
            if not equals:
                raise InputError(f"a setting is written NAME=VALUE, not {quoted(assignment)}")
            given[choose(f"{self.name} parameter", name, self.space)] = value
        return self.resolve(given)

    def preset(self, name: str) -> Params:
        return {**self.defaults, **self.presets[choose(f"{self.name} preset", name, self.presets)]}

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "api": self.api,
            "precisions": list(self.precisions),
            "params": {name: list(values) for name, values in self.space.items()},
            "version": self.version,
            "summary": self.summary,
            "credit": self.credit,
            "defaults": self.defaults,
            "about": {param.name: param.about for param in self.params},
            "constraints": {rule.name: rule.reason for rule in self.constraints},
            "presets": {name: self.preset(name) for name in self.presets},
        }

    def broken_constraint(self, params: Mapping[str, object]) -> Constraint | None:
        setting = Setting(**params)
        return next((rule for rule in self.constraints if not rule.holds(setting)), None)

    def contains(self, params: Mapping[str, object]) -> bool:
        """Whether `params` is exactly one valid point of the declared space."""
        return (
            params.keys() == self.space.keys()
            and all(type(value) in (int, str) and value in self.space[name] for name, value in params.items())
            and self.broken_constraint(params) is None
        )

    def obstacle(self, params: Params, op: Operation, environment: Environment) -> str | None:
        """Why a valid setting cannot run on this device, if it cannot."""
        if reason := self.refusal(op):
            return reason
        device = environment.device(self.api)
        if device is None:
            return environment.missing.get(self.api, f"this browser has no {self.api}")
        blueprint = self.blueprint(Setting(**params), op)
        for feature in blueprint.required_features(op):
            if feature not in device.features:
                return f"needs the feature {feature}"
        if reason := blueprint.device_obstacle(environment):
            return reason
        for limit, needed in blueprint.required_limits(op).items():
            granted = device.limits.get(limit, CORE_LIMITS.get(limit, 0))
            if needed > granted:
                return f"needs {limit} of {needed:,}; the device allows {granted:,}"
        return None

    def render(self, params: Params, op: Operation) -> Program:
        if reason := self.refusal(op):
            raise InputError(reason)
        blueprint = self.sized(params, Sizes(op)) if self.any_size else self.blueprint(Setting(**params), op)
        return blueprint.render(self.name, params, op)

    def sized(self, params: Params, sizes: Sizes) -> ComputeBlueprint:
        """Its passes and scratch as expressions of the sizes."""
        if not self.any_size:
            raise InputError(f"{self.name} needs M, N and K to be known when it is rendered")
        blueprint = self.blueprint(Setting(**params), sizes.op)
        assert isinstance(blueprint, ComputeBlueprint)
        return replace(blueprint, sizes=sizes)

    def refusal(self, op: Operation) -> str | None:
        """Why no setting of this kernel computes the operation, if none does."""
        if op.precision not in self.precisions:
            return f"{self.name} has no {op.precision} form; it has {', '.join(self.precisions)}"
        if absent := next((name for name in self.needs if name not in op.variant), None):
            return f"{self.name} needs {absent} other than {getattr(op, absent)}"
        return op.lacking(self.name, self.implements)
