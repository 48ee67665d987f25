"""The precisions that need quantised weights or subgroup matrices, at the crowd's routes."""

from tests.crowd.samples import M2, result, share
from webgemm.kernels import kernels


def timed(kernel, **fields):
    return result(100, kernels()[kernel].defaults, kernel=kernel, **fields)


def test_the_i8_leaderboard_opens_on_the_commonest_weights(client):
    assert client.get("/leaderboard?precision=i8").is_success
    share(client, *(timed("qtiled", precision="i8", weights=weights) for weights in ("q4", "q8")))
    share(client, timed("qtiled", precision="i8", weights="q8"), renderer=M2, vendor="apple")

    def variants(query):
        return [row["variant"] for row in client.get(f"/api/leaderboard?{query}").json()["rows"]]

    assert variants("precision=i8") == ["weights=q8"] * 2
    assert variants("precision=i8&weights=q4") == ["weights=q4"]
    assert variants("") == []


def test_shipping_f32split_implies_its_features(client):
    share(client, timed("split", precision="f32split"))
    assert client.get("/api/ship?precision=f32split").json()["choice"]["kernel"] == "split"
    assert client.get("/api/ship").json()["choice"]["kernel"] != "split"
