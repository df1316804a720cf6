"""AdaptNet's table and its plot over time, on the DAVIS clips.

python benchmarks/adaptnet.py DATA --plot FILE.png [--every N] [--paper-lessons N]

It runs the parts of `svp adapt --model objects` in one process, so that the rows share the frozen
backbone's features, and the combined row reuses the batch and online rows.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from engines.adaptnet.video import MAX_LESSONS, Method, online
from engines.objects.classes import IDS
from engines.objects.model import Objects, Remembered
from engines.objects.network import Dino
from engines.weights import Weights
from nodes.machine import cores
from nodes.recorded.modes import batch, combined, label_map
from stream.recording import read_recording

CLIPS = {
    "parkour": ["person"],
    "dog": ["dog"],
    "cows": ["cow"],
    "car-roundabout": ["car"],
    "horsejump-high": ["horse", "person"],
}
PAPER = {
    "base": ("0.670", ""),
    "online": ("0.705", "0.716"),
    "batch, no weak labels": ("0.710", "0.722"),
    "batch": ("0.727", "0.741"),
    "combined": ("0.731", "0.744"),
}
"""Its table 1, on YouTube-Objects: without and with the CRF."""
METHODS = {"paper": Method(all_layers=True, additions=False), "ours": Method()}


def rows(pictures, frozen, method, arguments):
    """Each row's name, method and results for the frames that are scored."""

    def new(method):
        model = Objects(lambda: pictures, frozen, Weights(), method)
        if method.all_layers:
            model.max_lessons = arguments.paper_lessons
        return model

    scored, unaided = np.s_[:: arguments.every], replace(method, weak_labels=None)
    yield "base", method, list(new(method).segment())[scored]
    model = new(unaided)
    later = batch(model, unaided, len(pictures))
    model.video = lambda: pictures[scored]
    yield "batch, no weak labels", unaided, list(later)
    of_batch = list(batch(new(method), method, len(pictures)))
    of_online = list(online(new(method), method))
    yield "online", method, of_online[scored]
    yield "batch", method, of_batch[scored]
    yield "combined", method, list(combined(of_batch, of_online, method))[scored]


def measure(clip, classes, frozen, arguments):
    """By method, row and CRF: each scored frame's intersection and union."""
    pictures = [frame.picture for frame in read_recording(clip / "video.mp4")]
    masks = [np.asarray(Image.open(p)) for p in sorted(clip.glob("masks/*"))[:: arguments.every]]
    ids, counts, known = [IDS[name] for name in classes], {}, {}

    def count(segmented, mask, method, crf):
        if (segmented, crf) not in known:
            found = np.isin(label_map(segmented, method, crf=crf), ids) & (mask != 255)
            known[segmented, crf] = np.sum(found & (mask == 1)), np.sum(found | (mask == 1))
        return known[segmented, crf]

    for name in arguments.methods:
        for row, method, video in rows(
            pictures, frozen, replace(METHODS[name], weak_labels=ids), arguments
        ):
            for crf in (False, True):
                counts[name, row, crf] = np.array(
                    [count(*pair, method, crf) for pair in zip(video, masks, strict=True)]
                )
        known.clear()
    return counts


def print_table(counts, methods):
    print("| method | row | IoU | with CRF | paper | with CRF |", " | ".join(CLIPS), "|")
    print("|---" * (6 + len(CLIPS)) + "|")
    for method in methods:
        for row, theirs in PAPER.items():
            plain, crf = (
                [np.divide(*clip[method, row, crf].sum(0)) for clip in counts.values()]
                for crf in (False, True)
            )
            cells = [f"{a:.3f} / {b:.3f}" for a, b in zip(plain, crf, strict=True)]
            means = f"{np.mean(plain):.3f}", f"{np.mean(crf):.3f}"
            print("|", " | ".join([method, row, *means, *theirs, *cells]), "|")


def plot(counts, arguments):
    figure = Figure((13, 2.8 * len(arguments.methods)), layout="constrained")
    grid = figure.subplots(len(arguments.methods), len(counts), sharey="col", squeeze=False)
    lines = [("base", False), ("online", False), ("batch", False), ("combined", True)]
    for method, panels in zip(arguments.methods, grid, strict=True):
        for (name, clip), axes in zip(counts.items(), panels, strict=True):
            for row, crf in lines:
                iou = np.divide(*clip[method, row, crf].T)
                axes.plot(np.arange(len(iou)) * arguments.every, iou, label=row + " + CRF" * crf)
            axes.set(title=name, xlabel="frame")
        panels[0].set_ylabel(f"IoU, {method}")
    figure.legend(handles=grid[0, 0].lines, loc="outside lower center", ncols=len(lines))
    figure.savefig(arguments.plot, dpi=90)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--every", type=int, default=1, help="score every Nth frame")
    parser.add_argument("--paper-lessons", type=int, default=MAX_LESSONS, help="at most, in batch")
    arguments = parser.parse_args()
    torch.set_num_threads(cores())
    frozen = Remembered(Dino())
    counts = {
        name: measure(arguments.data / f"clips/davis-{name}", classes, frozen, arguments)
        for name, classes in CLIPS.items()
    }
    print_table(counts, arguments.methods)
    plot(counts, arguments)


if __name__ == "__main__":
    main()
