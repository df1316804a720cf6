"""A detector from the Hugging Face hub: the teacher, in training and on site, and `--detector`."""

import hashlib
import logging
import tempfile
import threading
import warnings
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import openvino as ov
import torch
import transformers
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import cached_file

from engines.arrays import Array, Boxes, Floats, Picture, Size
from engines.errors import Unusable

log = logging.getLogger(__name__)

TEACHER = "facebook/detr-resnet-50"


class Traceable(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModelForObjectDetection.from_pretrained(name, use_safetensors=True).eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model(pixel_values=pixels)
        return output.logits, output.pred_boxes


class Converted:
    """The model under OpenVINO. Each input size needs a conversion of seconds, which `cache` keeps."""

    def __init__(self, name: str, cache: Path | None, threads: int) -> None:
        self.name, self.cache, self.threads = name, cache, threads
        source = Path(cached_file(name, "model.safetensors") or name).resolve()
        facts = [source, source.stat().st_mtime_ns, version("openvino"), version("transformers")]
        self.key = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        self.compiled: dict[torch.Size, ov.CompiledModel] = {}

    def __call__(self, pixels: Tensor) -> tuple[Tensor, ...]:
        if pixels.shape not in self.compiled:
            settings = {"INFERENCE_NUM_THREADS": self.threads}
            self.compiled[pixels.shape] = ov.compile_model(self._model(pixels), "CPU", settings)
        return tuple(map(torch.tensor, self.compiled[pixels.shape](pixels.numpy()).to_tuple()))

    def _model(self, pixels: Tensor) -> ov.Model | Path:
        if self.cache is None:
            return self._convert(pixels)
        folder = self.cache / "hub-{}-{}x{}".format(self.key, *pixels.shape[2:])
        if not folder.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as partial:
                ov.save_model(self._convert(pixels), Path(partial, "whole/model.xml"), False)
                with suppress(OSError):  # Another process was first.
                    Path(partial, "whole").rename(folder)
        return folder / "model.xml"

    def _convert(self, pixels: Tensor) -> ov.Model:
        with warnings.catch_warnings(action="ignore"):  # The trace is for this one shape.
            return ov.convert_model(
                Traceable(self.name), example_input=pixels, input=[pixels.shape]
            )


class HubDetector:
    """Any DETR-like model of transformers' that has a class named person.

    OpenVINO runs it on a CPU, with all cores unless `threads` is given, and torch on a GPU.
    """

    def __init__(
        self, name: str, *, cache: Path | None = None, device: str = "cpu", threads: int = 0
    ) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if not Path(name).exists():
            log.info("Fetching %s from the Hugging Face hub, unless it is cached", name)
        try:
            self.processor = AutoImageProcessor.from_pretrained(name)
            labels = AutoConfig.from_pretrained(name).id2label
            self.names = {number: label.lower() for number, label in labels.items()}
            if "person" not in self.names.values():
                raise KeyError("person")
            self.model = (
                Converted(name, cache, threads) if device == "cpu" else Traceable(name).to(device)
            )
        except (OSError, ValueError, KeyError) as error:
            raise Unusable(
                f"cannot load {name!r} as a person detector: name a hub model or a folder, such as {TEACHER}"
            ) from error
        self.device, self.busy = device, threading.Lock()

    def find(self, picture: Picture, size: Size, min_score: float) -> tuple[Boxes, Floats]:
        """People's boxes in `picture`, and their scores. The model sees it stretched to `size`."""
        boxes, scores, names = self.find_all(picture, size, min_score)
        return boxes[names == "person"], scores[names == "person"]

    @torch.no_grad()
    def find_all(
        self, picture: Picture, size: Size, min_score: float
    ) -> tuple[Boxes, Floats, Array]:
        """As `find`, for every class, with each box's class name in lower case."""
        pixels = cv2.resize(picture, size[::-1]) * self.processor.rescale_factor
        if self.processor.do_normalize:
            pixels = (pixels - self.processor.image_mean) / self.processor.image_std
        batch = torch.tensor(pixels.transpose(2, 0, 1)[None].astype(np.float32), device=self.device)
        with self.busy:
            logits, boxes = (each.cpu() for each in self.model(batch))
        (found,) = self.processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), min_score, [picture.shape[:2]]
        )
        names = np.array([self.names[label] for label in found["labels"].tolist()], str)
        return (
            found["boxes"].numpy().clip(0, picture.shape[1::-1] * 2),
            found["scores"].numpy(),
            names,
        )
