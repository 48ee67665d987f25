from urllib.parse import unquote

import pytest
from fastapi.testclient import TestClient

from tests.plans.ladder_replay import replay
from tests.plans.simulation import device
from tests.support import run_plan
from webgemm.kernels import find_kernel
from webgemm.model.program import source_of
from webgemm.reports.ladder.rows import ladder_tables
from webgemm.reports.ladder.view import ladder_view
from webgemm.reports.run.drawing import offline_report
from webgemm.web.app import create_app

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_real_ladder_is_drawn_on_the_page(page, site):
    names = ["mygemm-2", "intel-shuffle", "webgl-classic"]
    run = run_plan(page, site, {"plan": "ladder", "shapes": ["48"], "kernels": names})
    assert [result.status for result in run.results] == ["ok"] * 5
    step = page.locator(".ladder tr", has_text="Step 2")
    step.wait_for()
    assert "nearest that fits: tile=16" in step.inner_text()
    assert page.locator(".ladder .chart-bar:visible").count() == 5

    assert "36 (browser)" not in step.inner_text()
    page.get_by_label("Show the published").check()
    assert "36 (browser)" in step.inner_text()

    timed = next(result for result in run.results if result.kernel == "mygemm-2")
    linked = page.request.get(site + step.locator("a").get_attribute("href")).text()
    assert linked == source_of(find_kernel("mygemm-2").render(timed.params, timed.operation))


def test_real_sizes_are_plotted_on_the_page(page, site):
    run = run_plan(page, site, {"plan": "sizes", "shapes": ["32", "48", "64"], "kernels": ["mygemm-11"]})
    assert [result.n for result in run.results if result.published] == [32, 48, 64]
    page.locator(".ladder .chart-plot").wait_for()
    assert (
        page.locator(".ladder .chart-plot circle").count()
        == page.locator(".ladder .chart-interval").count()
        == 3
    )


def test_bars_are_in_proportion_and_offline_shaders_travel_with_them(page):
    names = ["mygemm-3", "mygemm-7"]
    run = replay(device(), lambda r: 1000 if r.kernel == "mygemm-3" else 4000, plan="ladder", kernels=names)
    page.set_content(offline_report(run))
    slow, fast = (
        bar.bounding_box()["width"] for bar in page.locator(".ladder .chart-bar rect:visible").all()
    )
    assert fast / slow == pytest.approx(4, rel=0.02)
    assert "fn main(" in unquote(page.locator(".ladder a").first.get_attribute("href"))


def test_points_lie_where_the_axes_say(page):
    run = replay(device(), lambda r: r.n * 10.45, plan="sizes", kernels=["naive"], shapes=[100, 200, 400])
    page.set_content(offline_report(run))

    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    label = page.locator(".ladder .chart-plot text").get_by_text
    x, y = centre(page.locator(".ladder .chart-plot circle").nth(1))
    assert x == pytest.approx(centre(label("200", exact=True))[0], abs=1)
    assert y == pytest.approx(centre(label("2,000", exact=True))[1], abs=3)


@pytest.mark.parametrize("plan", ["ladder", "sizes"])
def test_a_stored_run_is_drawn_and_its_text_stays_text(plan, tmp_path):
    run = replay(device(features=[]), plan=plan, kernels=["mygemm-7", "mygemm-8"], shapes=["64"])
    for result in run.results:
        result.label, result.reason, result.params = f"published ({MARKUP})", MARKUP, {"tile_m": MARKUP}
    with TestClient(create_app(f"sqlite:///{tmp_path}/runs.db")) as client:
        url = client.post("/api/runs", json=run.model_dump(mode="json")).json()["url"]
        html = client.get(url).text
    assert 'class="ladder"' in html
    assert "&lt;img" in ladder_view(run)
    assert MARKUP not in html


def test_a_run_of_another_plan_has_no_view():
    run = replay(device(), plan="tune", kernels=["mygemm-7"], shapes=["64"], budget=5)
    assert run.operations()
    assert (ladder_view(run), ladder_tables(run)) == (None, [])
