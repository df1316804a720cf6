"""Each formula, alone and in chains, through views and broadcasts, against eager torch."""

import pytest
import torch
import torch.nn.functional as F

from engines.backends.gpu import kernels
from engines.backends.gpu.fusing import Fusing


def pointwise(a, b):
    c = (a.abs().clamp_min(0.3).reciprocal().pow(2) - b.exp() / 3).tanh() + (-a).sigmoid()
    return torch.maximum(c.clone(), b.relu()) * (a >= b) + (a.floor() == 0).to(torch.uint8)


def views(a, b):
    c = (a + b).permute(0, 2, 3, 1)[:, 1:, ::2]
    return c[..., :1] * c.transpose(1, 2)[:1, 1:2, :1] + b[0, 0, 0, :4, None]


def joins(a, b):
    padded = F.pad(a + 1, [1, 2, 0, 1])[..., 1:, :-3]
    return torch.stack([torch.cat([padded, b * 2], 1), torch.cat([b, a.half()], -3)], -1)


def changed_in_place(a, b):
    c = a + b
    d = c * 2
    return c.relu_() - d


CHAINS = {
    pointwise: 1,
    views: 1,
    joins: 1,
    changed_in_place: 3,
    lambda a, b: a - a.amax(1, keepdim=True) * (a + b).mean(1, keepdim=True): 2,
    lambda a, b: F.interpolate(F.pixel_shuffle(a + b, 2), scale_factor=2.0): 1,
    lambda a, b: F.grid_sample(
        a, b.permute(0, 2, 3, 1)[..., :2] * 2, "bilinear", "border", False
    ): 1,
    lambda a, b: F.conv2d(a + b, b[..., :3, :3], b[:, 0, 0, 0], padding=2, dilation=2): 2,
    lambda a, b: F.conv2d(a, b[0, :, None, :3, :1], padding=(1, 0), groups=4): 1,
    lambda a, b: torch.add(a * 2, b, alpha=3).softmax(1) + 1: 2,
}
"""And how many kernels each should take."""


@pytest.mark.parametrize("chain", CHAINS)
def test_a_fused_chain_agrees_with_torch_at_any_batch_size(device, chain, monkeypatch):
    launch, sources = kernels.launch, []
    monkeypatch.setattr(kernels, "launch", lambda *all_: (sources.append(all_[0]), launch(*all_)))
    for count in (2, 5):
        a, b = torch.randn(2, count, 4, 6, 7, generator=torch.Generator().manual_seed(count))
        a = a.contiguous(memory_format=torch.channels_last)
        inputs = a.to(device), b.clone().to(device)
        with Fusing(lambda _: True) as fusing:
            fusing.store(found := chain(*inputs))
        torch.testing.assert_close(found.cpu(), chain(a, b), atol=1e-4, rtol=1e-4)
    assert len(sources) == 2 * CHAINS[chain]
