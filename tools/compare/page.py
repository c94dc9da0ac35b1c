"""Turns results into the tables and plots of docs/performance.md."""

import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

from contenders import CALLS, MIB
from programs import Failure
from results import Results
from rows import OURS, TRANSPORTS, Row

BEGIN = "<!-- begin: written by ./dev compare -->"
END = "<!-- end: written by ./dev compare -->"
PLOTS = ("latency", "bandwidth")


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    if value == 0:
        return "0"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def quantity(value: float, unit: str) -> str:
    if unit == "/s":
        return f"{number(value / 1e6)} M/s" if value >= 1e5 else f"{number(value)}/s"
    return f"{number(value)} {unit}"


def size_label(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // 1024} KiB" if size >= 1024 else f"{size} B"


def literal(text: str) -> str:
    """Keeps a name from the machine from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def table(headings: list[str], lines: Iterable[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [headings, *lines]
    widths = [max(len(line[column]) for line in cells) for column in range(len(headings))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)


def target_line(results: Results, row: Row) -> list[str]:
    references = results.present(row, row.rivals | row.shown)
    ours = quantity(results.figure(row), row.unit)
    if row.unit == "µs":
        ours += f", p99 {number(results.figure(row, name='p99'))}"
    bound = "≤" if row.lower_is_better else "≥"
    return [
        f"`{row.name}`",
        row.work,
        ours,
        "–".join(quantity(value, row.unit).split()[0] for value in results.spread(row)),
        "; ".join(f"{name} {quantity(results.figure(row, name), row.unit)}" for name in references),
        f"{results.score(row):.2f}" if row.rivals else "",
        f"{bound}{row.limit:g}" + ("" if row.rivals else f" {row.unit}"),
        "yes" if results.met(row) else "**no**",
    ]


def sweep_table(results: Results, rows: list[Row]) -> str:
    def cell(row: Row | None) -> str:
        if row is None:
            return ""
        ratio = f"{results.score(row):.2f}"
        return f"{number(results.figure(row))} " + (f"({ratio})" if results.met(row) else f"(**{ratio}**)")

    headings = {row.name: f"{row.work}, {row.unit}" for row in rows}
    found = {(row.name, row.size): row for row in rows}
    sizes = sorted({row.size for row in rows if row.size})
    lines = ([size_label(size), *(cell(found.get((name, size))) for name in headings)] for size in sizes)
    behind = sum(not results.met(row) for row in rows)
    return (f"Each cell is redat's figure, and its ratio to the best peer's. Bold marks those more than a tenth behind: {behind} of {len(rows)}."
            f"\n\n{table(['Size', *headings.values()], lines)}")


def instruction_table(results: Results, rows: list[Row]) -> str:
    def cell(row: Row, name: str, call: str) -> str:
        count = round(results.figure(row, name, call))
        limits = [results.figure(row, rival, call) for rival in row.rivals] or [row.budget.get(call, math.inf)]
        return f"**{count:,}**" if name == OURS and count > min(limits) else f"{count:,}"

    lines = []
    for row in rows:
        lines += ([f"{name}, {row.work}", *(cell(row, name, call) for call in CALLS)] for name in row.contenders)
        if row.budget:
            lines.append([f"target, {row.work}", *(str(row.budget.get(call, "")) for call in CALLS)])
    return f"Bold marks a count above its target, or above the stock provider's.\n\n{table(['Instructions to', *CALLS.values()], lines)}"


def tables(results: Results, rows: list[Row], plot_folder: str | None = None) -> str:
    rows = [row for row in rows if results.has(row)]
    swept = [row for row in rows if row.size is not None]
    counted = [row for row in rows if row.unit == "instructions"]
    targets = [target_line(results, row) for row in rows if row.size is None and row.limit is not None]
    parts = []
    if targets:
        parts.append(table(["Row", "Work", OURS, "Its rounds", "Beside it", "Ratio", "Target", "Met"], targets))
    if swept:
        parts.append("### Sizes")
        if plot_folder:
            parts += [f"![Send {test} by size, redat and its peers]({plot_folder}/{test}.svg)" for test in PLOTS]
        parts.append(sweep_table(results, swept))
    if counted:
        parts += ["### Instructions", instruction_table(results, counted)]
    return "\n\n".join(parts)


def plot(results: Results, rows: list[Row], test: str) -> str:
    # Imported here, so that a run that writes nothing needs no plotting library.
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS})
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (transport, label) in zip(figure.subplots(1, len(TRANSPORTS)), TRANSPORTS.items()):
        swept = [row for row in rows if row.name == f"{transport}-sweep-{test}" and results.has(row)]
        axes.set_title(f"{label}: send {test}")
        if not swept:
            continue
        sizes = [row.size or 0 for row in swept]
        for name, style in zip(results.present(swept[0], swept[0].contenders), ("o-", "s--", "^:", "x-.")):
            axes.plot(sizes, [results.figure(row, name) for row in swept], style, markersize=4, label=name)
        axes.set_xscale("log", base=2)
        axes.set_yscale("log")
        axes.set_xticks(sizes[::3], [size_label(size) for size in sizes[::3]])
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:,g}")
        axes.set_xlabel("message size")
        axes.set_ylabel("µs one way (lower is better)" if test == "latency" else "MiB/s (higher is better)")
        axes.grid(alpha=0.3)
        axes.legend()
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    return drawing.getvalue()


def split_page(page: Path) -> tuple[str, str]:
    """The hand-written text before and after the generated part."""
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise Failure(f"{page} lacks the lines '{BEGIN}' and '{END}'")
    return before, after


def replace_file(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_page(page: Path, results: Results, rows: list[Row]) -> None:
    before, after = split_page(page)
    if any(row.size is not None and results.has(row) for row in rows):
        for test in PLOTS:
            replace_file(page.with_suffix("") / f"{test}.svg", plot(results, rows, test))
    facts = results.setup | {"Measured": "; ".join(sorted(set(results.measured.values())))}
    setup = "\n".join(f"- {literal(name)}: {literal(value)}" for name, value in facts.items())
    replace_file(page, f"{before}{BEGIN}\n\n{setup}\n\n{tables(results, rows, page.stem)}\n\n{END}{after}")
