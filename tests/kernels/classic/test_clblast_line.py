import json

import pytest
from typer.testing import CliRunner

from webgemm.cli import build_app
from webgemm.errors import InputError

WINNER = """GEMMK=1 KREG=4 KWG=1 KWI=1 MDIMA=16
MDIMC=16 MWG=64 NDIMB=4 NDIMC=4 NWG=32 PRECISION=32 SA=0 SB=0 STRM=0 STRN=0 VWM=4 VWN=4"""


def shader(*arguments, stdin=None):
    command = ["shader", "--shape", "96", *arguments]
    done = CliRunner().invoke(build_app(), command, input=stdin, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        [WINNER],
        WINNER.split(),
        ["clblast", WINNER],
        ["CLBlast_2d", *WINNER.split()],
        ["--set", WINNER],
        ["clblast", "--set", WINNER],
        [word for pair in WINNER.split() for word in ("--set", pair)],
        [WINNER.replace("\n", "\r\n") + ".\r\n"],
        [WINNER.replace("\n", " \\\n  ")],
        [WINNER.replace(" ", "\N{NO-BREAK SPACE}").lower()],
        [WINNER.replace("=", " =\n")],
        [f"* Best parameters: {WINNER}"],
        [f'"best_parameters": "{WINNER}",'],
        ["{" + ", ".join('"{}": {}'.format(*pair.split("=")) for pair in WINNER.split()) + "}"],
        ["--set", " ".join(f"-D{pair}" for pair in WINNER.split())],
    ],
)
def test_the_uhd_630_winner_is_read_however_it_is_pasted(arguments):
    assert shader(*arguments) == shader("clblast-2d", "--preset", "uhd-630")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_line_can_come_from_standard_input(encoding):
    line = WINNER.replace("KREG=4", "KREG=8")
    assert shader("-", stdin=line.encode(encoding)) == shader("clblast-2d", "--set", "tile_k=8")


def test_every_name_reaches_its_own_parameter():
    first = (
        "KWG=16 KWI=4 MDIMA=32 MDIMC=8 MWG=128 NDIMB=16 NDIMC=32 NWG=64 SA=1 SB=0 STRM=1 STRN=0 VWM=4 VWN=2"
    )
    assert (
        "tile_m=64 tile_n=128 tile_k=16 threads_m=32 threads_n=8 loaders_m=16 loaders_n=32 unroll=4 "
        "vector_m=2 vector_n=4 strided_m=0 strided_n=1 shared_a=0 shared_b=1"
    ) in shader(first).replace("\n//  ", "")
    second = shader("GEMMK=1 KREG=16 MDIMC=4 MWG=32 NDIMC=8 NWG=64 VWM=2 VWN=8")
    assert "tile_m=64 tile_n=32 tile_k=16 threads_m=8 threads_n=4 vector_k=8 vector_n=2" in second


def test_options_outrank_the_line():
    half = WINNER.replace("PRECISION=32", "PRECISION=16")
    assert ", f16acc\n" in shader(half)
    assert ", f32\n" in shader(half, "--precision", "f32")
    assert "tile_m=64 " in shader(WINNER, "--set", "tile_m=64")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([WINNER.replace("PRECISION=32", "PRECISION=64")], "no doubles"),
        ([WINNER.replace("GEMMK=1", "GEMMK=2")], "GEMMK must be 0 or 1"),
        ([WINNER.replace("SA=0", "SA=1")], "with GEMMK=1, SA must be 0"),
        ([WINNER.replace("MWG=64", "MWG=48")], r"MWG \(our tile_n\) cannot be 48"),
        ([WINNER.replace("MWG=64", "MWG=32")], "MWG of MDIMC times VWM"),
        ([WINNER.replace("MWG=64", "MWG=6.4")], "'MWG=6 4' is not one"),
        ([WINNER.replace("MWG=64", "MWG=")], "'MWG=' is not one"),
        ([WINNER.replace("MWG", "MGW")], "unknown CLBlast parameter 'MGW'"),
        ([WINNER, "MWG=128"], "gives MWG twice"),
        (["tiled", WINNER], "not tiled"),
        (["tiled", "tile_m=32"], "parameters with --set"),
        (["-"], "standard input is empty"),
    ],
)
def test_a_bad_line_names_its_fault(arguments, cause):
    with pytest.raises(InputError, match=cause):
        shader(*arguments)


ONE_LINE = WINNER.replace("\n", " ")
SLOWER = ONE_LINE.replace("KREG=4", "KREG=8")
ROW = "|   17 |   288 |    1   64   32    1   16    4   16    4    1    4    4    0    0    0    0    4 |"
MATCH = "   \x1b[32mOK\x1b[0m    412 ms |      6.20 ms |  346.2 |     \x1b[32mresults match\x1b[0m |"


def summary(ms, line):
    return (
        f"\n* Got average result of 21.50 ms: 99.8 GFLOPS\n* Found best result {ms} ms: 346.2 GFLOPS\n"
        f"* Best parameters: {line}\n\n* Writing a total of 288 results to 'clblast_xgemm_11_32.json'\n"
        "* Completed tuning process\n"
    )


def tuning_file(**head):
    results = [
        {
            "kernel": "Xgemm",
            "time": ms,
            "parameters": {k: int(v) for k, v in (p.split("=") for p in line.split())},
        }
        for ms, line in ((7.5, SLOWER), (6.2, ONE_LINE))
    ]
    return json.dumps({"kernel_family": "xgemm_11", "precision": "32", **head, "results": results}, indent=2)


@pytest.mark.parametrize(
    "output",
    [
        summary("6.20", ONE_LINE),
        summary("6.20", WINNER).replace("\n", "\r\n"),
        summary("6.20", ONE_LINE).replace("\n", " "),
        f"{ROW}{MATCH}\n" + summary("7.50", SLOWER) + summary("6.20", ONE_LINE) + summary("10.0", SLOWER),
        ROW,
        ROW + MATCH,
        f"{ROW.replace('4 |', '8 |')}{MATCH.replace('346.2', '99.0')}\n{ROW}{MATCH}",
        "* Parameters explored: KREG GEMMK MDIMC \n|    1 |   288 |    4    1   16 |" + MATCH,
        tuning_file(best_kernel="Xgemm", best_parameters=ONE_LINE),
        tuning_file(best_kernel="Xgemm", best_parameters=ONE_LINE)[:400],
        tuning_file(),
    ],
)
def test_the_tuners_own_output_is_read(output):
    assert shader("-", stdin=output) == shader("clblast-2d", "--preset", "uhd-630")


def test_the_tuners_file_can_be_named(tmp_path):
    (tmp_path / "clblast_xgemm_11_32.json").write_text(tuning_file())
    assert shader(str(tmp_path / "clblast_xgemm_11_32.json")) == shader(WINNER)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("* Found best result 6.20 ms: 346.2 GFLOPS", "give the line .. Best parameters"),
        (summary("1.0", "WGS=64 WPT=1"), "xgemm tuner"),
        (ROW[:50], "has 16 parameters, and this has 7"),
        (f"{ROW}  compilation error:   -11 | <-- skipping", "skipped this setting"),
        (tuning_file(best_kernel="XgemmDirectTN"), "tunes CLBlast's 'XgemmDirectTN'"),
        (tuning_file()[:90], "cut off"),
    ],
)
def test_output_with_no_setting_says_what_is_missing(output, cause):
    with pytest.raises(InputError, match=cause):
        shader("-", stdin=output)
