"""The paper's ways through a video: none, online, batch, and the last two combined."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from engines.adaptnet.combination import Candidates, combine
from engines.adaptnet.video import Method, Model, Segmented, confident_frames, online
from engines.arrays import Labels, Size
from nodes.paint import paste
from nodes.progress import progress

type Mode = Literal["none", "online", "batch", "combined"]
type Video = Iterable[Segmented]


def label_map(segmented: Segmented, method: Method, *, crf: bool = False) -> Labels:
    masks = [(method.labels(view, crf=crf), view.region) for view in segmented.views]
    return paste(masks, Size(*segmented.picture.shape[:2]), smooth=False)


def batch(model: Model, method: Method, length: int | None) -> Video:
    """Algorithm 1: go through the video, fine-tune once, and go through it again."""
    video = progress(model.segment(), "Choosing frames", length)
    if lessons := confident_frames(video, method, model.max_lessons):
        model.learn(progress(lessons, "Fine-tuning"))
    return model.segment()


def combined(of_batch: Video, of_online: Video, method: Method) -> Iterator[Segmented]:
    return combine(
        Candidates(a.picture, (label_map(a, method), label_map(b, method)), (a, b))
        for a, b in zip(of_batch, of_online, strict=True)
    )


def segment(
    mode: Mode, new_model: Callable[[], Model], method: Method, length: int | None = None
) -> Video:
    match mode:
        case "none":
            return new_model().segment()
        case "online":
            return online(new_model(), method)
        case "batch":
            return batch(new_model(), method, length)
        case "combined":
            return combined(batch(new_model(), method, length), online(new_model(), method), method)
