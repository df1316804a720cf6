"""Label maps of PASCAL VOC's classes for the stills, which come with few of them.

COCO's are its own. In the PASCAL pictures the people are the set's own; DETR finds the other
objects, and SAM outlines them.
"""

import json
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from rich.progress import track
from transformers import SamModel

from engines.adaptnet.selection import IGNORED
from engines.arrays import Array, Boxes, Labels, Picture, Size
from engines.downloads import nearest, prepare_to_load
from engines.drafts import drafting
from engines.geometry import areas, iou, pixels_of
from engines.hub import TEACHER, HubDetector
from engines.objects.classes import IDS
from engines.precision import fastest_precision
from engines.training.stills import SURE_SCORE, read_labels, read_picture

LANDSCAPE, PORTRAIT = Size(height=288, width=384), Size(height=384, width=288)
DOUBTFUL_SCORE = 0.5
BEST_AREA = 360 * 270 / 4
PICTURES_PER_CLASS = {"train": 32, "val": 4}
SAM, SAM_CELLS, SAM_CELL = "facebook/sam-vit-base", 28, 16


class Found(NamedTuple):
    """The teacher's objects in one picture, people aside."""

    boxes: Boxes
    scores: Array
    ids: Array


class Outliner:
    """SAM on a corner of its 64x64 cells. Our pictures are small, and this is seven times faster."""

    def __init__(self) -> None:
        prepare_to_load(SAM)
        self.sam = SamModel.from_pretrained(nearest(SAM)).requires_grad_(False)
        self.side = SAM_CELLS * SAM_CELL
        encoder, prompts = self.sam.vision_encoder, self.sam.prompt_encoder
        encoder.patch_embed.image_size = (self.side, self.side)
        encoder.pos_embed.data = encoder.pos_embed[:, :SAM_CELLS, :SAM_CELLS]
        for attention in (layer.attn for layer in encoder.layers if not layer.window_size):
            for offsets in (attention.rel_pos_h, attention.rel_pos_w):
                offsets.data = offsets[64 - SAM_CELLS : 63 + SAM_CELLS]
        prompts.input_image_size, prompts.image_embedding_size = self.side, (SAM_CELLS, SAM_CELLS)
        self.sam.config.prompt_encoder_config.image_embedding_size = SAM_CELLS

    def masks(self, picture: Picture, boxes: Boxes) -> list[Array]:
        extent = picture.shape[1::-1]
        square = cv2.resize(picture, (self.side, self.side), interpolation=cv2.INTER_CUBIC)
        pixels = torch.tensor((square - (123.7, 116.3, 103.5)) / 58).permute(2, 0, 1)[None]
        with fastest_precision(pixels.device):
            embeddings = self.sam.get_image_embeddings(pixels.float())
        logits = self.sam(
            image_embeddings=embeddings.float(),
            input_boxes=torch.tensor(boxes * self.side / (extent * 2)).float()[None],
            multimask_output=False,
        ).pred_masks[0, :, 0]
        return [cv2.resize(each, extent) > 0 for each in logits.numpy()]


_picture = read_picture.__wrapped__
"""Each is read about once, and there are too many to keep."""


def find_objects(data: Path, cache: Path) -> dict[Path, Found]:
    if not cache.exists():
        teacher, rows = HubDetector(TEACHER), {}
        for path in track(sorted(data.glob("stills/pascal-parts/*/images/*")), "Finding objects"):
            picture = _picture(path)
            size = LANDSCAPE if picture.shape[1] >= picture.shape[0] else PORTRAIT
            rows[str(path.relative_to(data))] = [
                [*box.tolist(), float(score), IDS[name]]
                for box, score, name in zip(
                    *teacher.find_all(picture, size, DOUBTFUL_SCORE), strict=True
                )
                if name in IDS and name != "person"
            ]
        with drafting(cache) as draft:
            draft.write_text(json.dumps(rows))
    tables = {name: np.reshape(its, (-1, 6)) for name, its in json.loads(cache.read_text()).items()}
    return {data / name: Found(t[:, :4], t[:, 4], t[:, 5]) for name, t in tables.items()}


def balanced(found: dict[Path, Found], split: str) -> set[Path]:
    """For each class, the pictures that show one best. A close-up or an interior has no outline."""
    chosen = set()
    for wanted in set(IDS.values()):
        misfits = {
            path: np.min(abs(np.log(areas(boxes[sure]) / BEST_AREA)) + 20 * (1 - scores[sure]))
            for path, (boxes, scores, ids) in found.items()
            if path.parts[-3] == split and (sure := (ids == wanted) & (scores > SURE_SCORE)).any()
        }
        chosen |= set(sorted(misfits, key=misfits.__getitem__)[: PICTURES_PER_CLASS[split]])
    return chosen


def pascal_labels(path: Path, found: Found, outliner: Outliner) -> Labels:
    parts = read_labels(path)
    labels, sure = np.zeros_like(parts), found.scores > SURE_SCORE
    repeated = iou(found.boxes, found.boxes[sure]).max(1) > 0.3
    for box in found.boxes[~sure & ~repeated]:
        labels[pixels_of(box)] = IGNORED
    outlined = zip(outliner.masks(_picture(path), found.boxes[sure]), found.ids[sure], strict=True)
    for mask, its_id in sorted(outlined, key=lambda pair: -pair[0].sum()):
        labels[mask] = its_id
    labels[parts > 0] = IDS["person"]
    return labels


def label_objects(data: Path, work: Path) -> None:
    """Write `objects/SET/SPLIT/NAME.png`. A second run goes on where the first was stopped."""

    def target(picture: Path) -> Path:
        folder = work / "objects" / picture.parents[1].relative_to(data / "stills")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{picture.stem}.png"

    # VOC counts some trucks as cars.
    known = IDS | {"unlabeled": IGNORED, "truck": IGNORED}
    coco = [known.get(n, 0) for n in json.loads((data / "stills/coco/classes.json").read_text())]
    for path in data.glob("stills/coco/*/labels/*"):
        Image.fromarray(np.array(coco, np.uint8)[read_labels(path)]).save(target(path))
    found, outliner = find_objects(data, work / "objects.json"), Outliner()
    for path in track(sorted(balanced(found, "train") | balanced(found, "val")), "Outlining"):
        if not target(path).exists():
            with drafting(target(path)) as draft:
                Image.fromarray(pascal_labels(path, found[path], outliner)).save(draft, "PNG")
