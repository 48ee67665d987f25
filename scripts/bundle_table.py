"""The figures of bundle_trial.py as Markdown. A time counts only if both sides gave the same answer."""

import math
from collections.abc import Mapping
from statistics import fmean, median
from typing import Any

_MOST_DISAGREEMENT = 1e-4
_ROLES = ("optimised", "untuned", "tuned")


def _ms(timing: Mapping[str, Any] | None) -> float:
    apart = timing.get("disagreement", 0) if timing else None
    agreed = timing and "samples" in timing and apart is not None and apart < _MOST_DISAGREEMENT
    return float(median(timing["samples"])) if timing and agreed else math.nan


def _products(figures: Mapping[str, Any]) -> list[str]:
    rows = {
        name.removeprefix("product "): row for name, row in figures.items() if name.startswith("product ")
    }
    shares = {role: [_ms(row["baked"]) / _ms(row.get(role)) for row in rows.values()] for role in _ROLES}
    lines = [
        "| Product | Fresh `tune`, baked in, µs | Optimised for this M | No run, no `tune` | After `tune` |",
        "|---|--:|--:|--:|--:|",
    ]
    for (name, row), *own in zip(rows.items(), *shares.values(), strict=True):
        lines.append(f"| {name} | {1000 * _ms(row['baked']):,.1f} | {' | '.join(f'{x:.2f}' for x in own)} |")
    for name, summary in (("Mean", fmean), ("Worst", min)) if rows else ():
        lines.append(f"| **{name}** | | {' | '.join(f'**{summary(shares[r]):.2f}**' for r in _ROLES)} |")
    return lines


def _others(figures: Mapping[str, Any]) -> list[str]:
    lines = ["| Case | Measured |", "|---|--:|"]
    for name, first in figures.items():
        if name.startswith("first use "):
            layer, tuning = name.removeprefix("first use "), first["tuning"]
            lines.append(f"| `createMatmul`, cold, {layer} | {first['coldMs']:,.0f} ms |")
            did = f"{tuning['checked']} kernels checked in {tuning['elapsedMs']:,.0f} ms"
            lines.append(f"| `tune({{ budgetMs: 2000 }})`, {layer} | {did} |")
    if model := figures.get("model"):
        lines.append(f"| `index.js` for {model['name']}, gzipped | {model['gzipped'] / 1000:.0f} kB |")
    if ours := figures.get("ourStep"):
        what = f"{ours['products']} products, on up to {ours['copies']} sets of weights a layer"
        lines.append(f"| A decoding step: {what} | {_ms(ours):.2f} ms |")
        lines.append(f"| The same in one submit | {median(ours['inOneSubmit']):.2f} ms |")
        for rival in figures.get("rivalStep", []):
            how = f"{'with' if rival['capture'] else 'without'} graph capture"
            how += (
                f", on {rival['copies']} sets"
                if rival.get("copies", ours["copies"]) != ours["copies"]
                else ""
            )
            took = rival.get("failure") or f"{_ms(rival):.2f} ms, {_ms(rival) / _ms(ours):.2f} times as long"
            lines.append(f"| The same in onnxruntime-web, {how} | {took} |")
    return lines


def table(figures: Mapping[str, Any]) -> str:
    budgets = [row["budget_s"] for name, row in figures.items() if name.startswith("tune ")]
    notes = [f"Each fresh tune had at least {min(budgets):g} s."] if budgets else []
    notes.append(f"Flags beyond a visitor's: {' '.join(figures['added_flags']) or 'none'}.")
    notes += [f"Failed: {name}: {why}" for name, why in figures.get("failures", {}).items()]
    return "\n\n".join("\n".join(lines) for lines in (_products(figures), _others(figures), notes))
