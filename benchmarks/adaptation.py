"""What adaptation gains on a clip, and what its heads cost on other pictures, through `svp run`.

python -m benchmarks.adaptation DATA [--only CLIP...] [--rows ROW...]
"""

import argparse
import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.rows import output
from engines.arrays import Size
from engines.backends import open_backend
from engines.scoring import BoxScore, PartScore
from engines.weights import Weights
from nodes.evaluation.measure import measure_photos
from nodes.labelled.folders import open_labelled
from nodes.labelled.legend import silhouette_of
from nodes.machine import cache_folder
from nodes.paint import label_map
from nodes.state.heads import Heads
from nodes.stills import StillParser
from nodes.track import boxes_of
from stream.results import from_json
from tests import rig

SILHOUETTES = "caviar1", "humanbody2", "pedestrians"
BOXES = {"pets09": 400, "mot16-09": 0}
"""With the frame from which each is scored."""
ROWS = {
    "off": ("off", {}),
    "parser": ("on", {"adaptation": {"teacher": False}}),
    "on": ("on", {}),
}
PAPER_ROWS = {"paper-off": "none", "paper": "online"}
"""The paper's method alone, on all of the parser's layers, and the same run without it."""


@dataclass(frozen=True)
class Adapted(Weights):
    """The shipped weights, with a camera's heads."""

    heads: Heads | None = None

    def head(self, network):
        layers = self.heads.serving().get(network)
        return [each.array() for each in layers] if layers else super().head(network)


def outline_score(clip, labels_of):
    outlines = PartScore()
    for frame, label in clip.labels.items():
        found = labels_of(frame)
        outlines.add(found, silhouette_of(label.read(Size(*found.shape))))
    return {"silhouette IoU": outlines.silhouette_iou}


def score(clip, results):
    if clip.tracks:
        boxes, first = BoxScore(), BOXES.get(clip.video.parent.name, 0)
        for result in results[first:]:
            truth = clip.tracks.at(result.frame)
            boxes.add(boxes_of(result.people), truth.boxes, truth.required)
        return {f"box F1 from frame {first}": boxes.f1} | asdict(boxes)
    size = Size(results[0].height, results[0].width)
    return outline_score(clip, lambda frame: label_map(results[frame].people, size))


def part_f1(stills, weights):
    parser = StillParser(open_backend("auto", Weights(), cache=cache_folder()), weights)
    return {
        f"{name} F1": measure_photos(name, photos, parser, whole_image=whole).scores.parts.f1
        for name, whole in (("atr", False), ("lip", True))
        for photos in stills[name].photos.values()
    }


def run(clip, row, stills):
    switch, config = ROWS[row]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "svp.yaml").write_text(json.dumps(config))
        options = ["--config", folder / "svp.yaml", "--state", folder, "--out", folder / "out"]
        output(rig.SVP, "run", f"c={clip.video}", "--adapt", switch, *options)
        lines = (folder / "out/c/results.jsonl").read_bytes().splitlines()
        summary = json.loads((folder / "out/summary.json").read_text())
        heads = Heads(folder, "c", Weights().digest())
        figures = score(clip, list(map(from_json, lines))) | part_f1(stills, Adapted(heads=heads))
    return figures | summary["updates"] | {"cpu ms a frame": summary["cpu_ms_per_frame"]}


def run_paper(clip, row):
    with tempfile.TemporaryDirectory() as out:
        options = ["--model", "people", "--layers", "all", "--additions", "off", "--mode"]
        output(rig.SVP, "adapt", clip.video, "--out", out, *options, PAPER_ROWS[row])
        return outline_score(clip, lambda n: np.asarray(Image.open(f"{out}/labels/{n:06}.png")))


def labelled(folder):
    with open_labelled([folder.resolve()], silhouettes=folder.name in SILHOUETTES) as found:
        return found


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[*SILHOUETTES, *BOXES])
    parser.add_argument("--rows", nargs="+", choices=ROWS | PAPER_ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    stills = {name: labelled(arguments.data / "stills" / name) for name in ("atr", "lip")}
    for row in arguments.rows:
        errors = []
        for name in arguments.only:
            clip = labelled(arguments.data / "clips" / name).clips[0]
            if row in PAPER_ROWS and name not in SILHOUETTES:
                continue
            figures = run(clip, row, stills) if row in ROWS else run_paper(clip, row)
            errors += [1 - figures["silhouette IoU"]] if name in SILHOUETTES else []
            rounded = {key: round(value, 4) for key, value in figures.items()}
            print(json.dumps({"row": row, "clip": name, **rounded}), flush=True)
        if errors:
            print(json.dumps({"row": row, "mean silhouette error": round(np.mean(errors), 4)}))


if __name__ == "__main__":
    main()
