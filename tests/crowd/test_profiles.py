"""Look-alikes and insights, on made-up runs in a real database."""

import httpx
import pytest

from tests.crowd.samples import M2, RTX_3060, RTX_3080, RTX_4090, A, B, C, result, run, setting
from tests.probes.rig import h200
from webgemm.advice.lookalike import lookalike_starts
from webgemm.crowd.insights import Preference, insights
from webgemm.headless.server import serving
from webgemm.model import Environment, Operation, Probe
from webgemm.web.app import create_app

OP = Operation(m=1024, n=1024, k=1024)
MASKED = Environment(webgpu={"vendor": "nvidia"})
PHONE = setting(tile_m=32, tile_n=32, tile_k=4, shared_a=0, shared_b=0, vector=2)


def ceilings(gflops, gbs):
    return [Probe(name="fma-peak", value=gflops), Probe(name="memory-bandwidth", value=gbs)]


def add_profiled_gpus(store):
    store.add(run(result(7000, A), renderer=RTX_3060, probes=ceilings(12_000, 330)))
    store.add(run(result(18_000, B), renderer=RTX_3080, probes=ceilings(29_000, 700)))
    store.add(run(result(50_000, C), renderer=RTX_4090, probes=ceilings(80_000, 930)))
    store.add(run(result(2000, PHONE), renderer=M2, vendor="apple", probes=ceilings(3500, 90)))


def test_a_masked_gpu_starts_from_the_nearest_profiles(store):
    add_profiled_gpus(store)

    def starts(environment, *measured):
        return [params for _, params in lookalike_starts(store, environment, ceilings(*measured), [OP])]

    assert starts(MASKED, 75_000, 900) == [C, B]
    assert starts(MASKED, 13_000, 350) == [A, B]
    assert starts(Environment(webgpu={}), 3400, 95) == [PHONE]
    assert starts(MASKED, 3400, 95) == [], "the near one is another vendor's"
    assert starts(run().environment, 75_000, 900) == [], "a GPU with a name has its own evidence"
    assert starts(MASKED, None, 900) == starts(MASKED, -1, 900) == []


@pytest.fixture
def client(sqlite_url):
    app = create_app(sqlite_url)
    with serving(app) as url, httpx.Client(base_url=url, timeout=60) as opened:
        opened.store = app.state.store
        yield opened


def test_the_planner_tries_a_lookalikes_winner_and_then_keeps_the_session(client):
    add_profiled_gpus(client.store)
    request = {"settings": {"plan": "quick", "shapes": ["1024"]}, "environment": {"webgpu": {}}}
    session = client.post("/api/plan", json=request).json()["session"]
    assert session["known_winners"] == []

    request |= {
        "session": session,
        "probes": [probe.model_dump() for probe in ceilings(75_000, 900)],
        "history": [],
    }
    tried = []
    while C not in tried:
        reply = client.post("/api/plan", json=request).json()
        assert reply["session"]["known_winners"][0]["params"] == C
        assert reply["session"] == request["session"] or not tried
        request["session"] = reply["session"]
        request["history"] += [
            trial["result"] | {"ms": 1, "spent_s": 0.2} for trial in reply["step"]["trials"]
        ]
        tried = [outcome["params"] for outcome in request["history"]]
        client.store.add(run(result(60_000, A), renderer=RTX_4090, probes=ceilings(80_000, 930)))
    assert len(tried) < 20


def tip(number, speed_up):
    return {"name": "tip", "params": {"number": number}, "value": speed_up}


def layout(storage, order, rate):
    return {"name": "layout-rate", "params": {"storage": storage, "order": order}, "value": rate}


def add_two_vendors(store):
    panel = {"final": False, "stage": "panel"}
    for renderer, best in [(RTX_3060, A), (RTX_3080, A), (RTX_4090, setting(tile_m=128))]:
        for swing in (0.9, 1.1):
            probes = [
                tip(16, 2),
                tip(3, 0.5),
                tip(7, swing),
                layout("buffer", "row-major", 95),
                layout("texture", "tiled", 100),
            ]
            store.add(run(result(1000, best), result(600, PHONE, **panel), renderer=renderer, probes=probes))
    probes = [tip(16, 2), layout("buffer", "row-major", 50), layout("texture", "tiled", 100)]
    store.add(run(result(200, PHONE), result(150, A, **panel), renderer=M2, vendor="apple", probes=probes))


def test_insights_count_preferences_tips_and_losses(store):
    add_two_vendors(store)
    nvidia, apple = insights(store, "vendor", "f32").groups
    assert (nvidia.name, nvidia.gpus, nvidia.runs, nvidia.profiles, nvidia.thin) == ("NVIDIA", 3, 6, 6, False)
    assert (apple.name, apple.gpus, apple.runs, apple.thin) == ("Apple", 1, 1, True)
    assert nvidia.preferences["Tile"] == Preference("64×64", 2, 3)
    for trait, choices in {
        "Vector width": ("4", "2"),
        "Shared memory": ("used", "none"),
        "Fastest way to read": ("row-major buffer", "tiled texture"),
    }.items():
        assert (nvidia.preferences[trait].choice, apple.preferences[trait].choice) == choices
    verdicts = {number: tally.verdict for number, tally in nvidia.tips.items()}
    assert verdicts == {16: "helps", 3: "hurts", 7: "no clear effect"}
    assert apple.tips[16].verdict == "too thin"
    assert (nvidia.losses["Apple"].share, nvidia.losses["Apple"].devices) == (pytest.approx(0.4), 3)
    assert (apple.losses["NVIDIA"].share, apple.losses["NVIDIA"].stand_in) == (pytest.approx(0.25), False)
    assert [group.name for group in insights(store, "backend", "f32").groups] == ["D3D", "Metal"]


def test_a_winner_that_a_group_never_timed_has_a_marked_stand_in(client):
    panel = {"final": False, "stage": "panel"}
    client.store.add(run(result(1000, B), result(900, A, **panel), result(100, PHONE, **panel)))
    client.store.add(run(result(200, PHONE), result(150, A, **panel), renderer=M2, vendor="apple"))
    assert "25%*" in client.get("/insights").text


def test_the_insights_page(client):
    assert "Too little data yet" in client.get("/insights").text
    client.store.add(
        run(result(1000), renderer="ANGLE (NVIDIA, NVIDIA <b>Bold</b> Direct3D11 vs_5_0 ps_5_0, D3D11)")
    )
    assert client.get("/insights").text.count("The data is too thin") == 2
    add_two_vendors(client.store)
    for by in ("", "vendor", "architecture", "backend", "gpu"):
        page = client.get("/insights", params={"by": by})
        assert page.status_code == 200
        assert "40%" in page.text and "<b>" not in page.text
    refused = client.get("/insights", params={"by": "colour"})
    assert refused.status_code == 422 and "grouping" in refused.text


def test_a_stored_profile_has_its_card(client):
    for stored, expected in [(h200(), True), (run(result(1000)), False)]:
        client.store.add(stored)
        assert ("Advice for this GPU" in client.get(f"/runs/{stored.id}").text) == expected
