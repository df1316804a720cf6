"""DINOv2's features say what is where, and our head draws its outline with the picture's help."""

import math

import cv2
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from engines.arrays import Picture
from engines.downloads import nearest, prepare_to_load
from engines.errors import Unusable
from engines.objects.classes import NAMES
from engines.precision import fastest_precision

BACKBONE = "facebook/dinov2-small"
PATCH, CHANNELS = 14, 384
EARLY_LAYER = 4
"""Its features still know where in a patch an edge runs."""
UPSAMPLING = 4
WIDTH, FINE_WIDTH = 128, 24
"""The head's channels: before the upsampling, and after it."""


def fit_patches(picture: Picture, patches: int) -> Picture:
    """In its own shape, and cut by about so many whole patches."""
    height, width = picture.shape[:2]
    scale = math.sqrt(patches / (height * width))
    size = [max(round(side * scale), 1) * PATCH for side in (width, height)]
    shrinking = scale * PATCH < 1
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def _normalised(pictures: Tensor) -> Tensor:
    return ((pictures - pictures.new_tensor((124, 116, 104)).float()) / 58).permute(0, 3, 1, 2)


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        try:
            prepare_to_load(BACKBONE)
            self.model = transformers.Dinov2Model.from_pretrained(
                nearest(BACKBONE), use_safetensors=True
            )
        except OSError as error:
            raise Unusable(
                f"cannot load {BACKBONE}, which --model objects needs: run it once with the hub"
                " in reach, and without HF_HUB_OFFLINE"
            ) from error
        self.requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        """From (n, h, w, 3) uint8 to (n, 2 * CHANNELS, h / PATCH, w / PATCH): late, then early."""
        with fastest_precision(pictures.device):
            output = self.model(_normalised(pictures), output_hidden_states=True)
        early = F.layer_norm(output.hidden_states[EARLY_LAYER].float(), [CHANNELS])
        tokens = torch.cat([output.last_hidden_state / 2, early], 2)[:, 1:]
        return tokens.unflatten(1, (pictures.shape[1] // PATCH, -1)).permute(0, 3, 1, 2)


class ObjectHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.drop = nn.Dropout2d(0.15)
        # With a few dozen pictures of a class, anything deeper learns them by heart.
        self.classify = nn.Conv2d(CHANNELS, len(NAMES), 1)
        self.shape = nn.Sequential(
            nn.Conv2d(2 * CHANNELS, WIDTH, 1),
            nn.GELU(),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(WIDTH, FINE_WIDTH * UPSAMPLING**2, 1),
            nn.PixelShuffle(UPSAMPLING),
        )
        self.colour = nn.Sequential(
            nn.Conv2d(3, FINE_WIDTH, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 3, padding=1),
        )
        self.mix = nn.Sequential(nn.Conv2d(2 * FINE_WIDTH, FINE_WIDTH, 3, padding=1), nn.ReLU())
        self.outline = nn.Conv2d(FINE_WIDTH, len(NAMES), 3, padding=1)

    def forward(self, features: Tensor, pictures: Tensor) -> Tensor:
        """Logits, UPSAMPLING to a patch's side."""
        size = [UPSAMPLING * side for side in features.shape[2:]]
        pixels = F.interpolate(_normalised(pictures), [2 * side for side in size], mode="bilinear")
        features = self.drop(features.float())
        with fastest_precision(pictures.device):
            coarse = self.classify(features[:, :CHANNELS])
            cues = torch.cat([self.shape(features), self.colour(pixels)], 1)
            outline = self.outline(self.mix(cues.relu()))
        return F.interpolate(coarse.float(), size, mode="bilinear") + outline
