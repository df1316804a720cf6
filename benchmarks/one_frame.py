"""What one labelled frame is worth: the silhouette error that it removes from a clip's other frames.

python benchmarks/one_frame.py DATA/clips/caviar1 ... [--length X] [--keep DIR]

The frame is the one that the product suggests, and its label is the clip's true mask.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SVP = Path(sys.executable).with_name("svp")


def svp(*arguments):
    return subprocess.run([SVP, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def silhouette_iou(*arguments):
    return json.loads(svp("eval", *arguments, "--no-flicker", "--json"))["sets"][0][
        "silhouette_iou"
    ]


def measure(clip, work, length):
    video = next(clip.glob("video.*"))
    svp("train", "--suggest", video, "--out", work / "suggested")
    frame = next(work.glob("suggested/labels/*")).stem.rpartition("-")[2]
    one, others = work / "one/masks", work / "others/masks"
    shutil.copytree(clip / "masks", others, copy_function=shutil.copyfile)
    others.chmod(0o755)
    one.mkdir(parents=True)
    shutil.move(others / f"{frame}.png", one)
    svp("train", video, one, "--out", work / "weights", "--length", length)
    before = silhouette_iou(video, others)
    after = silhouette_iou(video, others, "--weights", work / "weights", "--out", work / "scores")
    return int(frame), before, after


def report(name, before, after, **more):
    figures = {"before": before, "after": after, "error_removed": (after - before) / (1 - before)}
    print(
        json.dumps({"clip": name, **more, **{k: round(v, 4) for k, v in figures.items()}}),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--length", default="1")
    parser.add_argument("--keep", type=Path, help="a new folder for the weights and worst cases")
    arguments = parser.parse_args()
    pairs = []
    for clip in arguments.clips:
        with tempfile.TemporaryDirectory() as scratch:
            work = (arguments.keep or Path(scratch)) / clip.resolve().name
            frame, *pair = measure(clip, work, arguments.length)
        report(clip.name, *pair, frame=frame)
        pairs.append(pair)
    report("mean", *(sum(column) / len(pairs) for column in zip(*pairs, strict=True)))


if __name__ == "__main__":
    main()
