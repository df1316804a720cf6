"""Upper and lower colours of 100 people from the measuring sets, as a sighting would store them.

python -m benchmarks.colours DATA

colours.csv is model-labelled: a vision model named the colours from crops, without seeing the
product's answers. A garment of two colours, or between two names, has each and any one counts;
one that is out of view has none. A person is a picture's name, or a track of gt.txt. An unknown
colour and a missed person count as wrong.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from engines.backends import open_backend
from engines.geometry import areas, iou
from engines.weights import Weights
from nodes.clothing import Outfit
from nodes.colouring import colours_of
from nodes.config.options import Options
from nodes.labelled.frames import watch
from nodes.labelled.sets import Clip
from nodes.machine import cache_folder
from nodes.report import report
from nodes.stills import StillParser
from stream.pictures import read_picture
from tests import rig


def in_still(parser, path, whole_image):
    picture, outfit = read_picture(path), Outfit()
    parses = sorted(
        parser.parses(picture, whole_image=whole_image), key=lambda p: areas(p.crop.person.box)
    )
    largest = parses[-1:]
    for person in report("", rig.frame_of(picture), largest, colours_of(largest, picture)).people:
        outfit.add(person)
    return outfit


def in_clip(clip):
    """By true track: the outfit of the product's track that follows it for longest."""
    rows = np.loadtxt(clip / "gt.txt", delimiter=",")
    outfits, followers = defaultdict(Outfit), defaultdict(list)
    for _, result in watch(Clip(clip / "video.mp4"), Options()):
        here = rows[(rows[:, 0] == result.frame + 1) & (rows[:, 6] != 0)]
        truth = np.hstack([here[:, 2:4], here[:, 2:4] + here[:, 4:6]])
        for person in result.people:
            outfits[person.track].see(person, result.pts_seconds)
            if (overlaps := iou(np.array([person.box]), truth)[0]).max(initial=0) >= 0.5:
                followers[f"{here[overlaps.argmax(), 1]:.0f}"].append(person.track)
    return {true: outfits[max(tracks, key=tracks.count)] for true, tracks in followers.items()}


def main(data):
    parser = StillParser(open_backend("openvino", Weights(), cache=cache_folder()), Weights())
    clips = {name: in_clip(data / "clips" / name) for name in ("pets09", "mot16-09")}
    right = defaultdict(list)
    for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines()):
        source, person = row["set"], row["person"]
        if source in clips:
            outfit = clips[source].get(person, Outfit())
        else:
            outfit = in_still(
                parser, data / f"stills/{source}/val/images/{person}.webp", source == "lip"
            )
        marks = {
            half: getattr(outfit, half) in row[half].split()
            for half in ("upper", "lower")
            if row[half]
        }
        for name, mark in (marks | {"both": all(marks.values())}).items():
            right[name].append(mark)
        right[f"garments in {source}"] += marks.values()
    print(json.dumps({name: f"{sum(marks)}/{len(marks)}" for name, marks in right.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
