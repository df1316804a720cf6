"""The sheet of one frame's maps, step by step, as in the paper's figure 4."""

import cv2
import numpy as np
from torch import Tensor

from engines.arrays import Picture
from engines.networks.labels import label
from engines.variants import LEARNED
from nodes.evaluation.replay import Replayed
from nodes.evaluation.sheet import COLOURS, Tile, tinted


def _parse(logits: Tensor) -> Picture:
    return COLOURS[label(logits)[0].numpy()]


def _grey(shares: Tensor) -> Picture:
    return cv2.cvtColor((255 * shares[0, 0].numpy()).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def maps_row(person: Replayed) -> list[Tile]:
    parse, evidence = person.parse, person.evidence
    views = {f"track {parse.crop.person.track}": parse.pixels, "rough": _parse(evidence.rough)}
    for reach, earlier in zip("ls", person.earlier, strict=False):
        _, warped, confidence = evidence.carried[LEARNED, reach]
        views[f"t-{reach}"] = earlier.crop
        views[f"t-{reach} rough"] = _parse(earlier.maps[:, 3:])
        views[f"t-{reach} warped"] = _parse(warped)
        views[f"t-{reach} confidence"] = _grey(confidence)
    if person.earlier:
        views["still background"] = person.background
        views["its evidence"] = _grey((evidence.background / -2).sigmoid())
    views["fused" if person.earlier else "no window yet"] = tinted(parse.pixels, parse.labels)
    return [Tile.of(caption, view) for caption, view in views.items()]
