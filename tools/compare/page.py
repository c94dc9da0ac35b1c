"""Turns results into the tables and plots of docs/performance.md."""

import io
import math
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from contenders import CALLS, MIB
from programs import Failure
from results import Results
from rows import OURS, TRANSPORTS, Row, all_rows

BEGIN = "<!-- begin: written by ./dev compare -->"
END = "<!-- end: written by ./dev compare -->"
PLOTS = {"latency": "ping-pong", "bandwidth": "stream"}
DISTANCES = {"near": False, "far": True}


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


def ratio_cell(row: Row, ratio: float, over: list[str]) -> str:
    """Bold where redat is behind another library."""
    text = f"{ratio:.2f}"
    behind = float(text) > 1 if row.lower_is_better else float(text) < 1
    return f"**{text}**" if behind and any(re.search("UCX|libfabric|stock", name) for name in over) else text


def row_line(results: Results, row: Row) -> list[str]:
    references = {name: results.figure(row, name) for name in results.present(row, row.rivals | row.shown)}
    ours = quantity(results.figure(row), row.unit)
    if row.plain:
        references = {row.plain: results.figure(row, name="reference")}
    elif row.unit == "µs":
        ours += f", p99 {number(results.figure(row, name='p99'))}"
    ratio = ""
    if row.rivals or row.plain:
        ratio = ratio_cell(row, results.score(row), results.present(row, row.rivals))
    return [
        f"`{row.name}`",
        row.work,
        ours,
        "–".join(quantity(value, row.unit).split()[0] for value in results.spread(row)),
        "; ".join(f"{name} {quantity(value, row.unit)}" for name, value in references.items()),
        ratio,
    ]


def loop_table(results: Results, rows: list[Row]) -> str:
    """Of one transport."""
    def pair(row: Row, contender: str, over: str | None = None) -> str:
        cells = []
        for far in DISTANCES.values():
            value, divisor = (results.at_distance(row, name, far) if name else 1 for name in (contender, over))
            if value is None or divisor is None:
                cells.append("–")
            elif over:
                cells.append(ratio_cell(row, value / divisor, [over]))
            else:
                cells.append(number(value / 1e6 if row.unit == "/s" else value))
        return " / ".join(cells)

    assert rows[0].loop
    peers = [name for name in results.present(rows[0], rows[0].loop.programs) if name not in (OURS, "RDMA write")]
    lines = ([row.work.partition(", ")[2], size_label(row.loop.size),
              f"{pair(row, OURS)} {'M/s' if row.unit == '/s' else row.unit}",
              *(pair(row, OURS, peer) for peer in peers), pair(row, "RDMA write", OURS)] for row in rows if row.loop)
    return table(["Sends", "Size", OURS, *(f"Over {peer}" for peer in peers), "Writes over sends"], lines)


def earlier_table(results: Results) -> str | None:
    """Results that an earlier release stored may have rows that are measured no more, or against other peers."""
    known = {row.key for row in all_rows() if results.has(row)}
    lines = [[f"`{literal(key)}`", literal(name), number(median(sample["value"] for sample in samples))]
             for key, contenders in results.samples.items() if key not in known for name, samples in contenders.items()]
    if not lines:
        return None
    return ("Latencies are in µs, rates in messages a second, and bandwidths in MiB/s.\n\n"
            + table(["Row", "Program", "Median"], lines))


def instruction_table(results: Results, rows: list[Row]) -> str:
    def cell(row: Row, name: str, call: str) -> str:
        count = round(results.figure(row, name, call))
        limits = [results.figure(row, rival, call) for rival in row.rivals] or [math.inf]
        return f"**{count:,}**" if name == OURS and count > min(limits) else f"{count:,}"

    lines = []
    for row in rows:
        lines += ([f"{name}, {row.work}", *(cell(row, name, call) for call in CALLS)] for name in row.contenders)
    return f"Bold marks a count above the stock provider's.\n\n{table(['Instructions to', *CALLS.values()], lines)}"


def tables(results: Results, rows: list[Row], plot_folder: str | None = None) -> str:
    rows = [row for row in rows if results.has(row)]
    counted = [row for row in rows if row.unit == "instructions"]
    parts = []
    for transport, label in TRANSPORTS.items():
        if loops := [row for row in rows if row.loop and row.name.startswith(transport)]:
            parts += [f"### Sizes on {label}: near / far cores", loop_table(results, loops)]
    if parts and plot_folder:
        parts += [f"![Send {test} by size, redat and its peers]({plot_folder}/{test}.svg)" for test in PLOTS]
    for heading, chosen in (("What programs do between messages", [row for row in rows if row.plain]),
                            ("Other work", [row for row in rows if not (row.plain or row.loop or row in counted)])):
        if chosen:
            parts += [f"### {heading}", table(["Row", "Work", OURS, "Its rounds", "Beside it", "Ratio"],
                                              (row_line(results, row) for row in chosen))]
    if counted:
        parts += ["### Instructions", instruction_table(results, counted)]
    if earlier := earlier_table(results):
        parts += ["### Rows of an earlier release", earlier]
    return "\n\n".join(parts)


def plot(results: Results, rows: list[Row], test: str) -> str:
    # Imported here, so that a run that writes nothing needs no plotting library.
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": OURS})
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (transport, label) in zip(figure.subplots(1, len(TRANSPORTS)), TRANSPORTS.items()):
        swept = {row.loop.size: row for row in rows
                 if row.loop and row.name == f"{transport}-{PLOTS[test]}" and results.has(row)}
        sizes = list(swept)
        if not swept:
            continue
        first = swept[sizes[0]]
        usual = max(results.samples[first.key][OURS], key=lambda sample: sample["rounds"])
        axes.set_title(f"{label}: send {test}, {'far' if usual['far'] else 'near'} cores")
        names = [name for name in results.samples[first.key] if name != "RDMA write"]
        for name, style in zip(sorted(names, key=lambda name: name != OURS), ("o-", "s--", "^:", "x-.", "d:")):
            values = [(results.at_distance(row, name, bool(usual["far"])) or math.nan) * (size / MIB if row.unit == "/s" else 1)
                      for size, row in swept.items()]
            axes.plot(sizes, values, style, markersize=4, label=name)
        axes.set_xscale("log", base=2)
        axes.set_yscale("log")
        axes.set_xticks(sizes, [size_label(size) for size in sizes], rotation=90)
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
    if any(row.loop and results.has(row) for row in rows):
        for test in PLOTS:
            replace_file(page.with_suffix("") / f"{test}.svg", plot(results, rows, test))
    facts = results.setup | {"Measured": "; ".join(sorted(set(results.measured.values())))}
    setup = "\n".join(f"- {literal(name)}: {literal(value)}" for name, value in facts.items())
    replace_file(page, f"{before}{BEGIN}\n\n{setup}\n\n{tables(results, rows, page.stem)}\n\n{END}{after}")
