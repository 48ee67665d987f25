"""A model's architecture, in the words of `GPUAdapterInfo.architecture`, for when no adapter gives it."""

import re

ARCHITECTURES: dict[str, tuple[tuple[str, str], ...]] = {
    "nvidia": (
        (r"\bRTX PRO\b|GeForce RTX 50\d0|\bG?B[123]00?\b", "blackwell"),
        (r"\bAda\b|GeForce RTX 40\d0|\bL40?S?\b", "lovelace"),
        (r"\bG?H[12]00\b", "hopper"),
        (r"GeForce RTX (30\d0|2050)|\bRTX A\d|\bA(10|10G|16|30|40|100)\b", "ampere"),
        (r"GeForce RTX 20\d0|GTX 16\d0|Quadro RTX|TITAN RTX|\bT(4|\d{3,4})\b", "turing"),
        (r"GTX 10[5-8]0|GT 1030|Quadro P\d", "pascal"),
        (r"GTX (9[5-8]\d|750)|Quadro M\d", "maxwell"),
    ),
    "amd": (
        (r"\bRX 9\d{3}\b|navi4\d|gfx120", "rdna-4"),
        (r"\bRX 7\d{3}|\b[78][4-9]0M\b|\b80\d0S\b|navi3\d|phoenix|gfx11", "rdna-3"),
        (r"\bRX 6\d{3}|\b6[168]0M\b|navi2\d|rembrandt|raphael|vangogh|gfx103", "rdna-2"),
        (r"\bRX 5\d{3}|navi1\d", "rdna-1"),
        (r"\bVega\b|Radeon VII|renoir|raven|picasso|cezanne", "gcn-5"),
        (r"\bRX [45][5-9]0|polaris", "gcn-4"),
        # The device ids of the chips that are all called "Radeon Graphics".
        (r"0x0000(15BF|15C8|190[01]|150E)", "rdna-3"),
        (r"0x0000(164[DE]|1681|1506|13C0)", "rdna-2"),
        (r"0x0000(15D[8D]|15E7|163[68]|164C)", "gcn-5"),
    ),
    "intel": (
        (r"\bArc (Pro )?B[5-7]\d", "xe-2hpg"),
        (r"\bArc (Pro )?A\d", "gen-12hp"),
        (r"\bIris Xe\b|UHD Graphics 7\d0|\b(TGL|ADL|RPL|RKL)\b|Graphics 0x0000(9A|46|A7)", "gen-12lp"),
        (r"HD Graphics P?[56]\d\d\b|Iris (Plus |Pro )?Graphics [56]\d\d\b", "gen-9"),
    ),
    "qualcomm": tuple((rf"Adreno {series}\d\d", f"adreno-{series}xx") for series in range(4, 9)),
    "arm": (
        (r"\bG(57|68|77|78|310|510|61[05]|71[05])\b", "valhall"),
        (r"\bG(31|51|52|71|72|76)\b", "bifrost"),
        (r"Mali-T\d", "midgard"),
    ),
    "google": ((r"SwiftShader", "swiftshader"),),
}


def architecture_of(vendor: str, model: str) -> str | None:
    rules = ARCHITECTURES.get(vendor, ())
    return next((name for pattern, name in rules if re.search(pattern, model, re.IGNORECASE)), None)
