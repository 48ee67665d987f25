"""The rows of the ladder's table, with the figures that others published for an Intel UHD 630."""

from dataclasses import dataclass

from webgemm.model import Precision

TUNED = "tuned"

STEPS, WEBGL, LIBRARIES = "The myGEMM ladder", "WebGL2", "Libraries"
INTEL, CLBLAST, OURS = "Intel’s kernels", "CLBlast", "webgemm"


@dataclass(frozen=True)
class Published:
    gflops: float
    how: str = "browser"
    up_to: float | None = None
    """The top of a range that was given for a whole family."""


@dataclass(frozen=True)
class Listing:
    group: str
    name: str
    kernel: str
    preset: str | None
    adds: str
    published: tuple[Published, ...] = ()
    precision: Precision = "f32"


def _step(number: str, adds: str, published: float | None = None) -> Listing:
    whole, _, part = number.partition(".")
    figures = (Published(published),) if published else ()
    return Listing(STEPS, f"Step {number}", f"mygemm-{whole}", number if part else "published", adds, figures)


def _slm(rows: int, adds: str, *published: Published) -> Listing:
    return Listing(INTEL, f"SLM_8x8_{rows}x16", "intel-slm", f"8x8_{rows}x16", adds, published)


def _shuffle(preset: str, adds: str) -> Listing:
    return Listing(INTEL, f"SIMD_{preset}", "intel-shuffle", preset, adds, (Published(246, "OpenCL", 267),))


def _texture(precision: Precision, adds: str, *published: Published) -> Listing:
    return Listing(INTEL, f"Textures 32x2, {precision}", "intel-texture", "32x2", adds, published, precision)


LADDER = (
    _step("1", "One output a thread", 33),
    _step("2", "32×32 tiles in shared memory", 36),
    _step("3", "Eight outputs a thread", 47),
    _step("4.4", "Vectors four wide, in place of step 3", 62.5),
    _step("4.8", "Vectors eight wide, as two vec4", 38.5),
    _step("5", "Step 3 with an input transposed first, a K step of 16 and padded rows", 43),
    _step("6", "An 8×8 block of outputs in registers, and a 128×128 tile", 99),
    _step("7", "Vector loads", 112),
    _step("8", "An input passed between lanes by shuffle"),
    _step("9", "Step 7 with two shared buffers, and the next tile prefetched"),
    _step("10", "Passes that pad and unpad, for any size"),
    _step("11", "No shared memory, and 32 outputs a thread, as in clBLAS"),
    Listing(WEBGL, "RGBA32F", "webgl-classic", None, "A fragment writes four columns", (Published(30.5),)),
    Listing(WEBGL, "RGBA16F", "webgl-classic", None, "The same on f16 textures", (Published(31.6),), "f16"),
    Listing(LIBRARIES, "TF.js WebGL", "tfjs-webgl", None, "Its matmul in fragment shaders", (Published(35),)),
    Listing(LIBRARIES, "TF.js WebGPU", "tfjs-webgpu", None, "Its matmul in compute shaders"),
    _slm(4, "Only A in shared memory; B from storage as vec4", Published(208), Published(251, "OpenCL")),
    _slm(8, "Twice the threads", Published(228, "OpenCL")),
    _slm(16, "Four times the threads", Published(173, "OpenCL")),
    _shuffle("8x4_1x8", "No shared memory: eight lanes shuffle A among them"),
    _shuffle("8x4_8x8", "Eight such rows of lanes a workgroup"),
    _texture("f32", "Textures and broadcasts in place of block reads", Published(316, "OpenCL", 327)),
    _texture("f16", "The same on f16 textures"),
    _texture("f16acc", "The same with f16 sums", Published(597, "OpenCL, N = 512")),
    Listing(
        CLBLAST, "GEMMK=0", "clblast", "gtx-1080", "Its winner on a GTX 1080: both inputs in shared memory"
    ),
    Listing(
        CLBLAST,
        "GEMMK=1",
        "clblast-2d",
        "uhd-630",
        "Its winner on a UHD 630: registers only",
        (Published(320.6, "OpenCL"),),
    ),
    Listing(OURS, "Tuned", "tiled", TUNED, "The tiled kernel, after a short search on this GPU"),
)
