"""The speed of every interface: a table, the same as JSON, and a plot.

    python -m benchmarks.speed DATA [ROW... | all] [--json FILE] [--plot FILE]

With no ROW it runs those that have a target. Within a round, ours and whatever it is compared with
run back to back on the same cores, and each ratio is taken within its round. The table has the
median of the rounds, and their range. Rows that FILE already holds are kept unless run again.
"""

import argparse
import json
import platform
import re
import shlex
import statistics
from importlib.metadata import version
from pathlib import Path

from benchmarks.footage import Footage
from benchmarks.rows import LONG, ROWS, WITH_TARGETS, Bench
from engines.weights import Weights
from nodes.machine import cache_folder, cores

AT_MOST = {
    ("pets09", "ratio"): 0.5,
    ("mot16-09", "ratio beyond decoding"): 0.75,
    ("empty-1080p", "times decoding"): 1.3,
    ("empty-432p", "times decoding"): 1.3,
    ("outputs", "share of the allowance"): 1,
    ("people", "growth"): 1,
    ("cameras", "growth"): 1,
    ("memory", "MB with one camera"): 600,
    ("memory", "MB for each further one"): 60,
    ("memory", "growth over ten times the length"): 1.05,
    ("start", "help s"): 0.3,
    ("start", "first result s"): 3,
}
AT_LEAST = {("capacity", "times the peer's"): 2}


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return {
        "processor": named[1] if named else platform.processor(),
        "cores": cores(),
        "openvino": version("openvino"),
        "weights": Weights().digest(),
    }


def measure(bench, row, rounds):
    taken = [ROWS[row](bench) for _ in range(1 if row in LONG else rounds)]
    values = {name: [round(each[name], 3) for each in taken] for name in taken[0]}
    return {name: {"median": statistics.median(v), "rounds": v} for name, v in values.items()}


def line(row, name, figure):
    value, rounds, verdict = figure["median"], figure["rounds"], ""
    if limit := AT_MOST.get((row, name)):
        verdict = f"at most {limit}: {'met' if value <= limit else 'MISSED'}"
    if limit := AT_LEAST.get((row, name)):
        verdict = f"at least {limit}: {'met' if value >= limit else 'MISSED'}"
    spread = f"{min(rounds):.3g} to {max(rounds):.3g} in {len(rounds)}" if rounds[1:] else ""
    return f"{row:<13}{name:<34}{value:>8.4g}  {spread:<24}{verdict}".rstrip()


def plot(report, path):
    """Each clip's time a frame, split into decoding and the rest, beside the peer's."""
    from matplotlib.figure import Figure

    rows = {row: figures for row, figures in report["rows"].items() if "peer ms" in figures}
    total, decoding, peer, people = (
        [figures[name]["median"] for figures in rows.values()]
        for name in ("ms", "decoding ms", "peer ms", "people")
    )
    names = [f"{row}, {count:.1f} people" for row, count in zip(rows, people, strict=True)]
    axes = Figure((8, 1.6 + 0.32 * len(rows)), layout="constrained").subplots()
    bars = axes.barh(names, total, color="#2f6fb5", label="svp run, from decoding to the result")
    axes.barh(names, decoding, color="#a9c6e8", label="of which decoding alone")
    axes.plot(peer, names, "|", color="#c8412b", ms=16, mew=2, label="YOLO26n-seg, forward pass")
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set_xlabel("ms a frame on {cores} cores of an {processor}".format(**report["machine"]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"rows: {', '.join(ROWS)}")
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--live-seconds", type=int, default=12)
    parser.add_argument("--options", type=shlex.split, default=[], help="for svp run on files")
    parser.add_argument("--footage", type=Path, default=cache_folder() / "footage")
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    chosen = parser.parse_intermixed_args()
    rows = list(ROWS) if chosen.rows == ["all"] else chosen.rows or list(WITH_TARGETS)
    if unknown := set(rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(ROWS)}")
    footage = Footage(chosen.data.resolve(), chosen.footage.resolve())
    bench = Bench(footage, chosen.options, chosen.live_seconds)
    warm_up = bench.run(footage.clip("pets09"), "--duration", 1)
    facts = machine() | {"precision": warm_up["precision"], "options": chosen.options}
    report = {"machine": facts, "rows": {}}
    if chosen.json and chosen.json.exists():
        report = json.loads(chosen.json.read_text())
        if report["machine"] != facts:
            parser.error(f"{chosen.json} is of another machine or other weights; name a new file")
    print(", ".join(f"{name} {value}" for name, value in facts.items() if value))
    for row in rows:
        figures = report["rows"][row] = measure(bench, row, chosen.rounds)
        print("\n".join(line(row, *each) for each in figures.items()), flush=True)
        if chosen.json:
            chosen.json.write_text(json.dumps(report, indent=1))
    if chosen.plot:
        plot(report, chosen.plot)


if __name__ == "__main__":
    main()
