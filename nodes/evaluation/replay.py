"""A video through the real pipeline, with each of its windows taken apart beside it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from engines.arrays import Picture
from engines.backends import open_backend
from engines.variants import Evidence, Pieces, Seen
from engines.weights import Weights
from nodes import machine
from nodes.svp import RANGES, Parse
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import PLAIN_ORDER, Scene
from stream.frames import Frame
from stream.recording import read_recording


@dataclass(frozen=True)
class Replayed:
    parse: Parse
    """The product's own."""
    evidence: Evidence
    earlier: list[Seen]
    """The long- and the short-range crop, if it has a window."""
    background: Picture


def replay(video: Path, weights: Weights, pieces: Pieces) -> Iterator[tuple[Frame, list[Replayed]]]:
    models = Models.of(open_backend("auto", weights, cache=machine.cache_folder()), weights)
    pipeline, scene = Pipeline(models), Scene(PLAIN_ORDER, models)
    caches: dict[int, deque[Seen]] = {}
    for frame in read_recording(video):
        parsed, people = pipeline.one(scene, frame), []
        caches = {t: caches.get(t, deque(maxlen=RANGES.long)) for t in scene.windows.histories}
        for parse in parsed.parses:
            crop, cache = parse.crop, caches[parse.crop.person.track]
            still = parsed.still.crop(crop.region, crop.size)
            earlier = [cache[-back] for back in crop.window or ()]
            evidence = pieces.gather(parse.pixels, still, cache, crop.window)
            people.append(Replayed(parse, evidence, earlier, still[:3].transpose(1, 2, 0)))
        yield frame, people
