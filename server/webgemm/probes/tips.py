"""Timothy Lottes's twenty GPU programming tips (2022), by his numbers, each with a test for a page."""

from collections.abc import Callable
from dataclasses import dataclass

from webgemm.model import Probe, WebGpu
from webgemm.probes import compiling, idioms, memory
from webgemm.probes.arithmetic import NO_F16, saturating
from webgemm.probes.workload import (
    Amount,
    Experiment,
    Pass,
    Resource,
    Workload,
    compared,
    observed,
    unmeasured,
    wgsl,
)

Test = Callable[[Probe, WebGpu], Experiment]

_TILE_THREADS = 64


@dataclass(frozen=True)
class Tip:
    advice: str
    against: str
    """What it is timed against; empty where it is not timed."""
    test: Test


def _out_of_reach(reason: str) -> Test:
    return lambda probe, device: unmeasured(probe.model_copy(update={"verdict": "out of reach"}), reason)


def _needing_f16(test: Test) -> Test:
    return lambda probe, device: (
        test(probe, device) if "shader-f16" in device.features else unmeasured(probe, NO_F16)
    )


def _shown(setup: list[str], plain: str, tipped: str, claim: tuple[str, str], *extensions: str) -> Test:
    sides = ("without", "with")
    return lambda probe, device: observed(
        probe,
        dict(zip(sides, (plain, tipped), strict=True)),
        setup=setup,
        extensions=extensions,
        claim=dict(zip(sides, claim, strict=True)),
    )


def _idiom(idiom: idioms.Idiom) -> Test:
    return lambda probe, device: compared(probe, idiom.workload(idiom.plain), idiom.workload(idiom.tipped))


def _tile_filter(taps: int, share: str, device: WebGpu) -> Workload:
    source = wgsl("tiles", taps=taps, share=share, columns=memory.COLUMNS)
    texture = memory.texture(_TILE_THREADS)
    return Workload(
        passes=[Pass(source=source, bindings=[texture.name], divisor=1 if share == "one" else 4)],
        resources=[texture],
        # From one row of 16x16 squares to 128 MiB, or to a phone's share.
        groups=(memory.COLUMNS // 4, min(2**23, memory.largest_bytes(device) // 16) // _TILE_THREADS),
        work=Amount(fixed=1),
        checksum=Amount(fixed=_TILE_THREADS * taps * memory.TEXEL_SUM),
    )


def _tiles(taps: int, plain: str) -> Test:
    return lambda probe, device: compared(
        probe, _tile_filter(taps, plain, device), _tile_filter(taps, "four neighbours", device)
    )


def _merged_passes(probe: Probe, device: WebGpu) -> Experiment:
    copy = memory.stream(device, "copy", "1 vec4")
    words = 4 * memory.THREADS
    shared = {
        "groups": (copy.groups[0], min(copy.groups[1], 2**25 // words)),
        "checksum": Amount(fixed=copy.checksum.fixed + 2 * words),
        "resources": [*copy.resources, Resource(name="middle", each_group=memory.THREADS)],
    }
    apart = [
        memory.stream_pass("copy", 4, 1, *ends, add=1) for ends in (("source", "middle"), ("middle", "sink"))
    ]
    merged = [memory.stream_pass("copy", 4, 1, "source", "sink", add=2)]
    return compared(
        probe, *(copy.model_copy(update={**shared, "passes": passes}) for passes in (apart, merged))
    )


def _halves(width: int, chains: int, threads: int) -> Test:
    return _needing_f16(
        lambda probe, device: compared(
            probe, *(saturating(s, width, chains, threads) for s in ("f32", "f16"))
        )
    )


_NO_SPIR_V = (
    "a page hands over WGSL and never sees the SPIR-V; compile time against source size is measured instead"
)

TIPS = (
    Tip(
        "Clamp the inverse length, so that normalising zero gives zero and not NaN",
        "",
        _shown(
            ["let v = vec3f(zero);", "let scale = inverseSqrt(dot(v, v));"],
            "(v * scale).x",
            "(v * min(scale, 3e38)).x",
            ("NaN", "0"),
        ),
    ),
    Tip(
        "Clamp the reciprocal of an f16 denormal, which is otherwise infinite",
        "",
        _needing_f16(
            _shown(
                ["let tiny = f16(args.one * 1e-6);"],
                "1h / tiny",
                "min(1h / tiny, 65504h)",
                ("Infinity", "65504"),
                "f16",
            )
        ),
    ),
    Tip("Optimise SPIR-V for size, to cut compile time", "", _out_of_reach(_NO_SPIR_V)),
    Tip("Hide a loop's step in a uniform, to stop unrolling", "a literal step", _idiom(idioms.HIDDEN_STEP)),
    Tip(
        "Ship one module, and specialise it with override constants",
        "compiling a module for each pipeline",
        lambda probe, device: compiling.overrides(probe),
    ),
    Tip("Optimise that one module for size", "", _out_of_reach(_NO_SPIR_V)),
    Tip("Turn a bit into a mask by signed extraction", "select on the bit", _idiom(idioms.SIGNED_MASK)),
    Tip("Select with and-or on a mask", "select", _idiom(idioms.AND_OR_SELECT)),
    Tip("Use insertBits with a constant width", "shifts and an or", _idiom(idioms.CONSTANT_INSERT)),
    Tip("Use clamp, which can be one median-of-three", "min of max", _idiom(idioms.CLAMP)),
    Tip("Do and-or on 0 or 1 floats, as saturate(a*b + c)", "booleans", _idiom(idioms.FLOAT_AND_OR)),
    Tip("Do not-and on 0 or 1 floats, as 1 - a*b", "booleans", _idiom(idioms.FLOAT_NAND)),
    Tip(
        "Turn infinity into NaN with x*0 + x",
        "",
        _shown(["let x = args.one / zero;"], "x", "x * 0.0 + x", ("Infinity", "NaN")),
    ),
    Tip("Give a workgroup four 8x8 tiles: one fetch a pixel", "one tile a workgroup", _tiles(1, "one")),
    Tip("Give a workgroup four 8x8 tiles: a five-tap filter", "one tile a workgroup", _tiles(5, "one")),
    Tip("Keep those four tiles together, for the cache", "four tiles far apart", _tiles(5, "four far apart")),
    Tip("Merge passes, to save a trip through memory", "two passes", _merged_passes),
    Tip(
        "Merge dependent passes, to keep their data in the cache",
        "",
        _out_of_reach("it relies on an order between workgroups, which WebGPU does not promise"),
    ),
    Tip("Use packed 16-bit arithmetic", "the same in f32", _halves(2, 8, 256)),
    Tip("Hold values in 16 bits, to ease register pressure", "256 live values in f32", _halves(4, 64, 64)),
)


def tip_experiments(device: WebGpu) -> list[Experiment]:
    return [
        tip.test(Probe(name="tip", params={"number": number}, unit="×" if tip.against else ""), device)
        for number, tip in enumerate(TIPS)
    ]
