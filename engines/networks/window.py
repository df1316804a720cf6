"""SVP's flow, confidence and temporal fusion (Liu et al., 2017, sections 3.3 and 3.4).

Flow is (n, 2, h, w): x then y, in cells of the map that it belongs to. It points from the
current crop to an earlier one, so it also absorbs the shift and scale between their boxes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engines.networks.parser import EDGE_CHANNELS, WIDTH
from engines.parts import Part

EMBEDDING, DESCRIPTOR = 16, 32
NOISE_FLOOR = 2 / 255
"""Keeps the confidence finite, and high, when two crops are equal."""


def cell_positions(like: Tensor) -> Tensor:
    """(2, h, w): the x and y index of each cell of an (n, c, h, w) map."""
    rows, columns = (
        torch.arange(side, device=like.device).to(like.dtype) for side in like.shape[2:]
    )
    return torch.stack([columns + 0 * rows[:, None], rows[:, None] + 0 * columns])


def warp(earlier: Tensor, flow: Tensor) -> Tensor:
    """Bring an earlier crop's map to the current crop, bilinearly."""
    positions = cell_positions(earlier)
    step = 2 / (positions[:, -1:, -1:] + 1)
    grid = (flow * step + ((positions + 0.5) * step - 1)).permute(0, 2, 3, 1)
    return F.grid_sample(earlier, grid, padding_mode="border", align_corners=False)


def _stretch(side: int, like: Tensor) -> Tensor:
    """(side, 2 * side): linear interpolation, as a matrix."""
    old, new = (torch.arange(n, device=like.device).to(like.dtype) for n in (side, 2 * side))
    return (1 - (torch.minimum((new / 2 - 0.25).relu(), old[-1]) - old[:, None]).abs()).relu()


def double(flow: Tensor) -> Tensor:
    """Bilinear enlargement. With only two channels, a CPU does it fastest as two products."""
    rows, columns = (_stretch(side, flow) for side in flow.shape[2:])
    return (2 * rows.T) @ (flow @ columns)


def crop_maps(crops: Tensor, rough: Tensor) -> Tensor:
    """What a window knows of a crop, at half its size: its RGB in 0..1, then its rough parse."""
    image = F.avg_pool2d(crops.permute(0, 3, 1, 2).to(rough.dtype), 2) / 255
    return torch.cat([image, rough], 1)


def confidence(image: Tensor, warped: Tensor) -> Tensor:
    """exp(-error / 2 sigma), with sigma the mean error, so the pixel scale cancels."""
    error = (image - warped).abs().mean(1, keepdim=True)
    sigma = error.mean((2, 3), keepdim=True) + NOISE_FLOOR
    return torch.exp(error * (-0.5 / sigma))


class FlowHead(nn.Module):
    """Correlates two crops' features at an eighth of their size, and refines at a quarter."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv2d(EDGE_CHANNELS + WIDTH, EMBEDDING, 1)
        self.describe = nn.Conv2d(EMBEDDING, DESCRIPTOR, 4, stride=2, padding=1)
        self.sharpness = nn.Parameter(torch.tensor(10.0))
        self.locality = nn.Parameter(torch.tensor(0.3))
        self.slopes = nn.Conv2d(EMBEDDING, EMBEDDING, 3, padding=1, groups=EMBEDDING, bias=False)
        self.refine = nn.Sequential(
            nn.Conv2d(EMBEDDING + 2, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 2, 3, padding=2, dilation=2),
        )
        # Half of the channels start as slopes along x, and half along y.
        along_x = torch.tensor([[0, 0, 0], [-0.5, 0, 0.5], [0, 0, 0]])
        self.slopes.weight.data = torch.stack([along_x, along_x.T] * (EMBEDDING // 2))[:, None]

    def features(self, edges: Tensor, hidden: Tensor) -> Tensor:
        """All that depends on one crop alone: its embedding, with its descriptors packed behind."""
        embedding = self.embed(torch.cat([edges, hidden], 1))
        descriptors = F.normalize(self.describe(embedding), dim=1)
        packed = descriptors.reshape(-1, DESCRIPTOR // 4, *embedding.shape[2:])
        return torch.cat([embedding, packed], 1)

    @staticmethod
    def unpack(features: Tensor) -> tuple[Tensor, Tensor]:
        embedding, packed = features.split([EMBEDDING, DESCRIPTOR // 4], 1)
        return embedding, packed.reshape(-1, DESCRIPTOR, packed.shape[2] // 2, packed.shape[3] // 2)

    def correlate(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """Each cell's expected match among all of the earlier crop's, nearer ones preferred."""
        positions = cell_positions(ours).flatten(1)
        distances = ((positions[:, :, None] - positions[:, None]) ** 2).sum(0)
        likeness = theirs.flatten(2).transpose(1, 2) @ (self.sharpness * ours).flatten(2)
        matches = positions @ (likeness - self.locality * distances).softmax(1)
        return (matches - positions).reshape(-1, 2, ours.shape[2], ours.shape[3])

    def forward(self, current: Tensor, *others: Tensor) -> Tensor:
        """From crops' features to the flows at twice their size, which is a rough parse's.

        Those to all `others` are one batch: a compiled graph's time and memory go with its layers.
        """
        (current, ours), (earlier, theirs) = self.unpack(current), self.unpack(torch.cat(others))
        current, slopes, ours = (
            torch.cat([each] * len(others)) for each in (current, self.slopes(current), ours)
        )
        flow = double(self.correlate(ours, theirs))
        # What is left over, times the slope, says which way to move (Lucas and Kanade, 1981).
        pull = (current - warp(earlier, flow)) * slopes
        return double(flow + self.refine(torch.cat([pull, flow], 1)))


class BackgroundEvidence(nn.Module):
    """How much a crop's likeness to the camera's still background speaks for "background"."""

    def __init__(self) -> None:
        super().__init__()
        self.judge = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1))
        self.register_buffer(
            "is_background", torch.eye(len(Part))[0, :, None, None], persistent=False
        )

    def forward(self, maps: Tensor, background: Tensor) -> Tensor:
        """What to add to the logits. `background` is (n, 4, h, w) uint8: RGB, and 255 where seen."""
        image, rough = maps.split([3, len(Part)], 1)
        still, seen = (background.to(image.dtype) / 255).split([3, 1], 1)
        empty = torch.sigmoid(rough[:, :1] - rough[:, 1:].amax(1, keepdim=True))
        change = image - still
        lighter = change.mean(1, keepdim=True)
        size = change.abs().mean(1, keepdim=True)
        # A shadow darkens all channels alike, so it leaves little of this.
        shade = lighter / (still.mean(1, keepdim=True) + 0.05)
        tint = (change - shade * still).abs().mean(1, keepdim=True)
        # Around the person the two should agree. Where they do not, the camera or light has moved.
        around = empty * seen
        noise = (size * around).mean((2, 3), keepdim=True) / (
            around.mean((2, 3), keepdim=True) + 1e-3
        )
        trust = seen * torch.exp(-((noise / 0.08) ** 2))
        scaled = [
            size * 10,
            size * 40,
            tint * 30,
            size / (4 * noise + NOISE_FLOOR),
            shade * 2,
            noise * 20 * seen,
        ]
        judged = self.judge(torch.cat([torch.cat(scaled, 1).tanh(), empty, seen], 1))
        return self.is_background * (trust * judged)


def _likeliest(parts: Tensor) -> Tensor:
    return parts.amax(1, keepdim=True)


class Memory(nn.Module):
    """A running mean of a track's rough parses along the flow, where the paper knows of three.

    Which part a pixel is changes seldom, and can be remembered for long. Whether it is the person's
    changes with each step, and would trail behind. So the two are kept at rates of their own. Both
    fall where the flow misses the outline, as it does at low frame rates, or shoes would fade away.
    """

    def __init__(self) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.tensor([[2, 1.4, -4, -2], [4, 0, -3, -5]]))
        """For the outline and for the parts, the logit of the share that is kept: its base, and its
        slopes by the confidence, by the outline's miss at this pixel, and by its miss all over."""

    def forward(self, rough: Tensor, short: Tensor, its_confidence: Tensor) -> Tensor:
        (empty, parts), (was_empty, were) = (x.split([1, len(Part) - 1], 1) for x in (rough, short))
        outline, old_outline = empty - _likeliest(parts), was_empty - _likeliest(were)
        miss = (outline.sigmoid() - old_outline.sigmoid()).abs()
        all_over = 10 * miss.mean((2, 3), keepdim=True)
        outline_kept, parts_kept = (
            (gate[0] + gate[1] * its_confidence + gate[2] * miss + gate[3] * all_over).sigmoid()
            for gate in self.gates.unbind()
        )
        parts = parts + parts_kept * (were - parts)
        outline = outline + outline_kept * (old_outline - outline)
        return torch.cat([outline + _likeliest(parts), parts], 1)


class Window(nn.Module):
    """Fuses a crop's rough parse with those of the long- and short-range crops before it."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = FlowHead()
        self.fusion = nn.Conv2d(3 * len(Part), len(Part), 1)
        self.background = BackgroundEvidence()
        self.memory = Memory()
        self.fusion.weight.data = torch.cat([torch.eye(len(Part)) * w for w in (0.1, 0.1, 0.9)], 1)[
            ..., None, None
        ]

    def follow(self, maps: Tensor, earlier_maps: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        """An earlier crop's warped parse P^ and its confidence C."""
        image, parse = warp(earlier_maps, flow).split([3, len(Part)], 1)
        return parse, confidence(maps[:, :3], image)

    def carry(self, maps: Tensor, short: Tensor, its_confidence: Tensor) -> Tensor:
        """The crop's maps with their memory, as they are fused and then cached."""
        image, rough = maps.split([3, len(Part)], 1)
        return torch.cat([image, self.memory(rough, short, its_confidence)], 1)

    def fuse(self, maps: Tensor, long: Tensor, short: Tensor) -> Tensor:
        """The logits of P from the two confidence-weighted warped parses."""
        rough = maps[:, 3:]
        # A 1x1 convolution, as the matrix product that it is: CPUs then skip two transposes.
        stacked = torch.cat([long, short, rough], 1).flatten(2)
        kernel, bias = self.fusion.parameters()
        return (kernel.flatten(1) @ stacked + bias[:, None]).reshape(rough.shape)

    def forward(
        self,
        maps: Tensor,
        embedding: Tensor,
        long_maps: Tensor,
        long_embedding: Tensor,
        short_maps: Tensor,
        short_embedding: Tensor,
        background: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The fused logits, and the maps that later windows get in place of this crop's own."""
        flows = self.flow(embedding, long_embedding, short_embedding).unflatten(0, (2, -1))
        long, short = map(
            self.follow, (maps, maps), (long_maps, short_maps), flows.unbind(), strict=True
        )
        carried = self.carry(maps, *short)
        fused = self.fuse(carried, torch.mul(*long), torch.mul(*short))
        return fused + self.background(maps, background), carried
