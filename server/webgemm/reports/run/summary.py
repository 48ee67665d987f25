"""What a run found, as tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from webgemm.errors import ExitStatus
from webgemm.kernels import kernels
from webgemm.model import Operation, Result, Run
from webgemm.reports.devices import API_NAMES
from webgemm.reports.ladder.rows import interval, ladder_tables
from webgemm.reports.profile.views import card_tables
from webgemm.reports.run.repeats import browser_medians, setting_key, spread
from webgemm.reports.tables import Table, figure

_FIGURES = (
    "GFLOPS",
    "95% interval",
    "ms",
    "Kernel-only ms",
    "Spread",
    "Error",
    "× naive",
    "Of native",
    "× rival",
)
_MOST_REASONS = 8


def wrong_answers(run: Run) -> list[Result]:
    return [result for result in run.results if result.ours and result.status == "wrong"]


def exit_status(run: Run) -> ExitStatus:
    if wrong_answers(run):
        return ExitStatus.WRONG_ANSWER
    # Sizing and other plans' probes are only preliminaries, and PyTorch is not what a sweep is for.
    measured = any(r.status == "ok" and r.api != "native" and r.stage != "sizing" for r in run.results)
    probed = run.plan == "profile" and any(probe.value is not None for probe in run.probes)
    return ExitStatus.FINE if measured or probed else ExitStatus.NOTHING_MEASURED


def assignments(params: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def setting_text(result: Result) -> str:
    """The parameters that differ from the kernel's defaults, as `shader --set` takes them."""
    kernel = kernels().get(result.kernel)
    defaults = kernel.defaults if kernel else {}
    return assignments({name: value for name, value in result.params.items() if defaults.get(name) != value})


def _best(results: Iterable[Result]) -> float | None:
    return max((result.gflops or 0 for result in results), default=None)


def numbered_names(results: Sequence[Result]) -> list[str]:
    """Several settings of one kernel on one product are numbered, unless they have names of their own."""
    keys = [
        (r.operation, r.kernel if r.label in (None, r.kernel) else f"{r.kernel} {r.label}") for r in results
    ]
    totals, seen = Counter(keys), Counter[tuple[Operation, str]]()
    names = []
    for key in keys:
        seen[key] += 1
        names.append(f"{key[1]} #{seen[key]}" if totals[key] > 1 else key[1])
    return names


def _drift_notes(run: Run, op: Operation) -> list[str]:
    screened = [r for r in run.results if r.gflops and not r.final and r.operation == op]
    notes = []
    for key in dict.fromkeys(setting_key(result) for result in screened if result.stage == "drift"):
        series = [result for result in screened if setting_key(result) == key]
        rates = [result.gflops or 0 for result in series]
        notes.append(
            f"Drift on {API_NAMES.get(series[0].api)}: one kernel, timed {len(rates)} times in the search, "
            f"varied by {max(rates) / min(rates) - 1:.1%}."
        )
    return notes


def _finals(run: Run, op: Operation, published: Sequence[Result]) -> Table:
    field = sorted(published, key=lambda result: -(result.gflops or 0))
    naive = _best(r for r in field if r.kernel == "naive")
    native = _best(r for r in field if r.api == "native")
    rival = _best(r for r in field if not r.ours and r.api != "native")
    winner = next((result for result in field if result.ours), None)
    rows, notes = [], []
    for name, result in zip(numbered_names(field), field, strict=True):
        rate, apart = result.gflops or 0, spread(result)
        rows.append(
            [
                name if result.precision == op.precision else f"{name} ({result.precision})",
                API_NAMES.get(result.api) or str(result.params.get("device", "")),
                figure(rate),
                interval(result),
                figure(result.median_ms or 0),
                figure(result.kernel_only_ms) if result.kernel_only_ms else "",
                "" if apart is None else f"{apart:.1%}",
                "" if result.error is None else f"{result.error:.1e}",
                figure(rate / naive) if naive else "",
                f"{rate / native:.3f}" if native else "",
                figure(rate / rival) if rival and result.ours else "",
            ]
        )
        if result is winner:
            flagged = " It needs browser flags that visitors lack." * run.needed_flags(result)
            notes.append(f"Winner: {name}, with {setting_text(result) or 'its defaults'}.{flagged}")
            if apart is not None:
                each = [figure(result.flops / (ms * 1e6)) for ms in browser_medians(result)]
                notes.append(
                    f"In {len(each)} fresh browsers: {'; '.join(each)} GFLOPS, a spread of {apart:.2%}."
                )
    table = Table(str(op), ("Kernel", "API", *_FIGURES), rows, _FIGURES, notes + _drift_notes(run, op))
    return table.without_empty_columns()


def _checks(run: Run) -> Table:
    checked = [result for result in run.results if result.stage == "check"]
    rows = []
    for op, kernel in dict.fromkeys((result.operation, result.kernel) for result in checked):
        group = [result for result in checked if result.kernel == kernel and result.operation == op]
        counts = Counter(result.status for result in group)
        errors = [result.error for result in group if result.error is not None]
        outcome = ", ".join(f"{count} {status}" for status, count in counts.items())
        rows.append([kernel, str(op), outcome, f"{max(errors):.1e}" if errors else ""])
    return Table("Checks", ("Kernel", "Product", "Settings", "Largest error"), rows, ("Largest error",))


def _probes(run: Run) -> Table:
    rows = [
        [
            probe.name,
            assignments(probe.params),
            "" if probe.value is None else figure(probe.value),
            probe.unit,
            probe.reason or "",
        ]
        for probe in run.probes
    ]
    return Table(
        "Probes", ("Probe", "Setting", "Value", "Unit", "Note"), rows, ("Value",)
    ).without_empty_columns()


def _trials(run: Run) -> Table:
    counts = Counter(result.status for result in run.results)
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in sorted(run.results, key=lambda result: result.status != "wrong"):
        if result.status != "ok":
            groups.setdefault((result.kernel, result.status), []).append(result)
    notes = [
        f"{kernel}, {len(group)} {status}: {'first, ' * (len(group) > 1)}at {group[0].operation}, "
        f"{group[0].reason or 'no reason given'}"
        for (kernel, status), group in groups.items()
    ]
    if len(notes) > _MOST_REASONS:
        notes[_MOST_REASONS:] = ["The run file has the other reasons."]
    if run.unfinished:
        notes.append("This run was stopped before its end.")
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    return Table(f"Trials: {tally or 'none'}", notes=notes)


def figure_tables(run: Run) -> list[Table]:
    """A table for each product. A ladder or a curve says it better, unless PyTorch or repeats are there."""
    published: dict[Operation, list[Result]] = {}
    for result in run.results:
        if result.published:
            published.setdefault(result.asked_operation, []).append(result)
    more = any(r.api == "native" or spread(r) is not None for field in published.values() for r in field)
    return (
        [_finals(run, op, field) for op, field in published.items()] if more or not ladder_tables(run) else []
    )


def closing_tables(run: Run) -> list[Table]:
    """The checks, any probes that the profile's card cannot show, and a tally of the trials."""
    tables = [_checks(run), *([] if card_tables(run) else [_probes(run)])]
    return [table for table in tables if table.rows] + [_trials(run)] * bool(run.results or not run.probes)


def summarise(run: Run) -> list[Table]:
    return [*card_tables(run), *ladder_tables(run), *figure_tables(run), *closing_tables(run)]
