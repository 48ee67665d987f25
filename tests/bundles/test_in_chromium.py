"""A bundle's picks, errors and tuning, on SwiftShader. Faults are planted by wrapping the browser's API."""

import shutil
from pathlib import Path

import pytest

from tests.bundles.cases import assert_right, job
from tests.crowd import samples
from tests.support import FLUSHING
from webgemm.advice.reference import store_of
from webgemm.bundles.package import bundle_files, write_bundle
from webgemm.gpus import Identity
from webgemm.kernels import kernels
from webgemm.model import Operation

SMALL = Operation(m=1, n=70, k=256, weights="q4", bias=True)
HUGE = Operation(m=1, n=8192, k=8192)
Q6_K = Operation(m=1, n=33, k=256, weights="q6_k")
SPLIT = Operation(m=60, n=70, k=256)
SIZES = (1, 3, 40)

OPEN = """async (options) => {
  window.app = await (await import("./app.js")).open(navigator.gpu, options.script ?? "./index.js", options);
  window.tiled = (code) => code.includes("const TILE_M");
  window.layer = app.layers[0];
  window.failure = async (work) => { try { await work(); } catch (error) { return error.message; } };
}"""


@pytest.fixture(scope="module")
def url(evidence, serve_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    write_bundle(folder, bundle_files(evidence, [SMALL, HUGE, Q6_K], [Identity("qualcomm")]))
    params = kernels()["tiled"].resolve({"split_k": 8})
    with store_of([samples.run(samples.result(900, params, 48, **dict(SPLIT)))]) as splitting:
        write_bundle(folder / "split", bundle_files(splitting, [SPLIT], [Identity("nvidia")]))
    shutil.copy(Path(__file__).with_name("app.js"), folder)
    (folder / "index.html").write_text("<!doctype html>")
    (folder / "worker.js").write_text(
        'import { runAll } from "./app.js";'
        "onmessage = async ({ data }) => postMessage(await runAll(navigator.gpu, data).catch(String));"
    )
    with serve_folder(folder) as address:
        yield address


@pytest.fixture(scope="module")
def tab(browser, url):
    """One context, whose cache of compiled shaders the tests share."""
    return browser.new_page()


@pytest.fixture
def start(tab, url):
    def opened(**options):
        tab.goto(url)
        tab.evaluate(OPEN, options)
        return tab

    return opened


def test_it_is_right_in_a_worker_and_what_was_tuned_there_is_remembered(start):
    page = start()
    in_worker = """(request) => new Promise((resolve) => {
      const worker = new Worker("worker.js", { type: "module" });
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage(request);
    })"""
    assert (
        page.evaluate(
            "async () => { await app.createMatmul(app.device, layer); return indexedDB.databases(); }"
        )
        == []
    )
    [reply] = page.evaluate(in_worker, {"url": "./index.js", "jobs": [job(SMALL, SIZES, budgetMs=4000)]})
    assert_right(reply, SMALL, SIZES)
    assert reply["tuning"]["stored"]
    later = page.evaluate("""async () => {
      const matmul = await app.createMatmul(app.device, layer);
      const explained = matmul.explain(1);
      const tuning = await matmul.tune({ budgetMs: 4000 });
      indexedDB.deleteDatabase("webgemm-bundles");
      return { explained, tuning };
    }""")
    assert later["explained"] == reply["explained"][0]
    assert (later["tuning"]["checked"], later["tuning"]["tuned"]) == (0, reply["tuning"]["tuned"])


def test_tuning_drops_a_kernel_that_is_wrong_in_one_element(start):
    page = start()
    before, tuning, after, restarted = page.evaluate(
        r"""async ({ cases }) => {
          const create = app.device.createShaderModule;
          const spoiled = (code) => code.replace("c[i] = value;", "c[i] = value + f32(i == 9u);");
          app.device.createShaderModule = ({ code }) => create({ code: tiled(code) ? code : spoiled(code) });
          const store = new Map();
          const matmul = await app.createMatmul(app.device, layer, { store });
          const before = await app.multiply(matmul, cases);
          const tuning = await matmul.tune({ budgetMs: 4000 });
          const after = await app.multiply(matmul, cases);
          const restarted = await app.createMatmul(app.device, layer, { store });
          return [before, tuning, after, await app.multiply(restarted, cases)];
        }""",
        job(SMALL, SIZES),
    )
    with pytest.raises(AssertionError):
        assert_right(before, SMALL, SIZES)
    assert {setting["kernel"] for setting in tuning["wrong"]} == {"qmatvec"}
    assert "wrong answer" in after["explained"][0]["why"]
    assert_right(after, SMALL, SIZES)
    assert_right(restarted, SMALL, SIZES)


@pytest.mark.alone
@pytest.mark.parametrize(
    "change",
    [
        'Object.defineProperty(navigator, "userAgent", { value: "A newer browser" })',
        "Date.now = () => performance.timeOrigin + 31 * 24 * 3600e3",
    ],
)
def test_stored_winners_are_checked_again_after_the_compiler_may_have_changed(start, change):
    kept, later, tuning, reply = start().evaluate(
        """async ({ cases }) => {
          const store = new Map();
          const open = () => app.createMatmul(app.device, layer, { store });
          await (await open()).tune({ budgetMs: 4000 });
          const kept = (await open()).explain(1);
          CHANGE;
          const create = app.device.createShaderModule;
          const spoiled = (code) => code.replace("c[i] = value;", "c[i] = value + 1.0;");
          app.device.createShaderModule = ({ code }) => create({ code: tiled(code) ? code : spoiled(code) });
          const matmul = await open();
          const later = matmul.explain(1);
          return [kept, later, await matmul.tune({ budgetMs: 4000 }), await app.multiply(matmul, cases)];
        }""".replace("CHANGE", change),
        job(SMALL, [1]),
    )
    assert (kept["tuned"], later["tuned"]) == (True, False)
    assert tuning["wrong"]
    assert_right(reply, SMALL, [1])


def test_tuning_drops_a_kernel_that_lets_small_scales_be_flushed(start):
    careful, careless = start().evaluate(rf"""async () => {{
      const create = app.device.createShaderModule;
      const tune = async (spoil) => {{
        app.device.createShaderModule = ({{ code }}) => create({{ code: ({FLUSHING})(spoil(code)) }});
        const matmul = await app.createMatmul(app.device, app.layers[2], {{ store: new Map() }});
        return matmul.tune({{ budgetMs: 3000 }});
      }};
      const careless = (code) => code.replaceAll(/(?<!fn )unpack_exactly/g, "unpack2x16float");
      return [await tune((code) => code), await tune(careless)];
    }}""")
    assert careful["checked"] and not careful["wrong"]
    assert careless["checked"] == len(careless["wrong"]) > 0


def test_a_kernel_that_does_not_compile_gives_way(start):
    reply = start(broken="const SHARERS").evaluate(
        "async ({ cases }) => app.multiply(await app.createMatmul(app.device, layer), cases)",
        job(SMALL, SIZES),
    )
    assert_right(reply, SMALL, SIZES)
    assert "did not compile" in reply["explained"][0]["why"]


@pytest.mark.slow
@pytest.mark.parametrize("core", [False, True], ids=["timestamps", "wall clock"])
def test_tuning_replaces_advice_that_is_slow_on_this_device(start, core):
    before, after, stamped = start(core=core).evaluate("""async () => {
      const create = app.device.createShaderModule;
      const delay = "var x = sum; for (var j = 0; j < 400000; j++) { x = sin(x); }";
      const plant = (code) => code.replace("c[i] = value;", `${delay} c[i] = value + f32(x > 2.0);`);
      const isFirst = (code) => code.includes("const SHARERS") && !slowed++;
      let slowed = 0;
      app.device.createShaderModule = ({ code }) => create({ code: isFirst(code) ? plant(code) : code });
      const matmul = await app.createMatmul(app.device, layer, { store: new Map() });
      const before = matmul.explain(1);
      await matmul.tune({ budgetMs: 60000 });
      return [before, matmul.explain(1), app.device.features.has("timestamp-query")];
    }""")
    assert stamped != core
    assert after["tuned"]
    assert after["params"] != before["params"]


def test_a_damaged_or_refused_store_costs_only_the_tuning(start):
    replies, tuning = start().evaluate(
        """async ({ cases }) => {
          const refuse = () => { throw new Error("denied"); };
          const texts = ["{", '{"budgetMs":9,"picks":[999,-1,"x",{}],"winners":[],"wrong":[0,999]}'];
          const stores = [...texts, new Promise(() => {})].map((text) => ({ get: () => text }));
          const replies = [];
          let matmul;
          for (const store of [...stores, { getItem: refuse, setItem: refuse }]) {
            matmul = await app.createMatmul(app.device, layer, { store });
            replies.push(await app.multiply(matmul, cases));
          }
          return [replies, await matmul.tune({ budgetMs: 500 })];
        }""",
        job(SMALL, [1]),
    )
    for reply in replies:
        assert_right(reply, SMALL, [1])
    assert not tuning["stored"]


def test_scratch_is_shared_and_no_m_fails_for_want_of_it(start):
    options = {"script": "./split/index.js", "info": {"vendor": "nvidia"}}
    roomy = start(**options).evaluate("""async () => {
      const matmul = await app.createMatmul(app.device, layer);
      const [m, a, b, c] = [60, ...Array.from({ length: 3 }, () => app.buffer(2 ** 17))];
      app.created.length = 0;
      for (let call = 0; call < 50; call++) matmul.bind({ m, a, b, c });
      const sizes = app.created.map(({ size }) => size).filter((size) => size > 16);
      return { m, explained: matmul.explain(m), sizes };
    }""")
    m, needed = roomy["m"], roomy["explained"]["scratchBytes"]
    assert roomy["explained"]["params"]["split_k"] == 8
    assert roomy["sizes"] == [needed]

    small = {"maxStorageBufferBindingSize": needed - 16}
    reply = start(**options, limits=small).evaluate(
        "async ({ cases }) => app.multiply(await app.createMatmul(app.device, layer), cases)", job(SPLIT, [m])
    )
    assert_right(reply, SPLIT, [m])
    assert "too much scratch" in reply["explained"][0]["why"]


def test_errors_name_the_cause(start):
    messages = start(core=True).evaluate("""async () => {
      const matmul = await app.createMatmul(app.device, { n: 70, k: 256, weights: "q4", bias: true });
      const [a, b, c, scales, bias] = Array.from({ length: 5 }, () => app.buffer(2 ** 14));
      const all = { m: 1, a, b, c, scales, bias };
      const attempts = [
        () => app.createMatmul(app.device, { n: 70, k: 256, weights: "q8" }),
        () => app.createMatmul(app.device, { n: 70, k: 256, weights: "q4", transB: true }),
        () => app.createMatmul(app.device, { n: 70, k: 100, weights: "q6_k" }),
        () => app.createMatmul(app.device, { n: 70, k: 0 }),
        () => app.createMatmul(app.device, { transposeB: true }),
        () => app.createMatmul(app.device, { precision: "i8" }),
        () => matmul.bind({ ...all, batch: 2 }),
        () => app.createMatmul(app.device, app.layers[1]),
        () => matmul.bind({ ...all, m: 200000 }),
        () => matmul.bind({ ...all, m: 1.5 }),
        () => matmul.bind({ ...all, m: 17 }),
        () => matmul.bind({ ...all, scales: undefined }),
        () => matmul.bind({ ...all, zeroPoints: a }),
        ...[1, 2, 3, 16].map((m) => () => matmul.bind({ ...all, m, c: { buffer: a, offset: 256 } })),
        () => matmul.tune({ budgetMs: "soon" }),
        () => matmul.destroy() ?? matmul.bind(all),
      ];
      const messages = [];
      for (const attempt of attempts) messages.push(await failure(attempt));
      return messages;
    }""")
    causes = [
        "holds only q4, dense, q6_k weights, not q8: write one with --weights q8",
        "q4 weights take no transB",
        "multiple of 256, not 100",
        "k must be a whole number",
        "a layer has no transposeB",
        "dense weights take no precision i8",
        "createMatmul set batch to 1",
        "requirements(adapter)",
        "a takes 204800000 bytes",
        "whole number",
        "a is too small: it needs 17408 bytes",
        "scales is missing",
        "this product has no zeroPoints",
        *["c needs a buffer of its own, and shares one with a"] * 4,
        "budgetMs",
        "destroyed",
    ]
    assert [
        (cause, said) for cause, said in zip(causes, messages, strict=True) if cause not in (said or "")
    ] == []
