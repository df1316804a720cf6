import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from engines.arrays import Raster, Size
from engines.backends import host
from engines.backends.gpu import kernels
from engines.backends.gpu.device import OnDevice
from tests.gpu.emulation import compiled_by_nvrtc

BT709 = np.array(
    [[1.164, 0, 1.793, -248.13], [1.164, -0.213, -0.533, 76.86], [1.164, 2.112, 0, -288.96]],
    np.float32,
)
LAYOUTS = {
    3: [[(1,), (2, 2)], [(1,), (2,), (2,)], [(1,), (1,), (1,)], [(1, 3)]],
    1: [[(1,)]],
    4: [[(3, 4)]],
}
"""By depth: each plane's subsampling and channels, for NV12, planar YUV, RGB, luma and RGBA."""

seeded = settings(max_examples=40)


def random_raster(rng, depth):
    size, layout = Size(*rng.integers(6, 60, 2).tolist()), rng.choice(len(LAYOUTS[depth]))
    planes = tuple(
        rng.integers(0, 256, (size.height // step, size.width // step + 5, *rest), np.uint8)[:, 5:]
        for step, *rest in LAYOUTS[depth][layout]
    )
    return Raster(planes, size, BT709 if len(planes) > 1 else None)


def resample_in_torch(raster, region, size):
    left, top, right, bottom = region / np.tile(raster.size[::-1], 2)
    to_region = [[right - left, 0, left + right - 1], [0, bottom - top, top + bottom - 1]]
    grid = F.affine_grid(torch.tensor([to_region]), (1, 1, *size), align_corners=False)
    channels = []
    for plane, colour in zip(raster.planes, host.outside(raster), strict=False):
        values = torch.tensor(np.atleast_3d(plane)).double().permute(2, 0, 1)
        beyond = torch.tensor((*colour, 0)[: len(values)])[:, None, None]
        channels += F.grid_sample((values - beyond)[None], grid, align_corners=False)[0] + beyond
    found = torch.stack(channels, -1).round().numpy()
    if raster.to_rgb is not None:
        found = found @ raster.to_rgb[:, :3].T + raster.to_rgb[:, 3]
    return found.round().clip(0, 255)


@seeded
@given(st.integers(0, 2**32), st.sampled_from([3, 1, 4]), st.integers(1, 5))
def test_resampling_agrees_with_torch_and_opencv_across_formats_and_edges(
    device, seed, depth, count
):
    rng, backend = np.random.default_rng(seed), OnDevice(device)
    rasters, size = [random_raster(rng, depth) for _ in range(count)], Size(24, 17)
    starts = rng.uniform(-15, 30, (count, 2))
    regions = np.hstack([starts, starts + rng.uniform(1, 60, (count, 2))])
    (crops,) = backend.fetch(backend.resample(rasters, regions, size))
    for crop, raster, region in zip(crops, rasters, regions, strict=True):
        # A tie in rounding a chroma moves a colour by two levels.
        assert np.abs(crop - resample_in_torch(raster, region, size)).max() <= 3
        # OpenCV places some samples to a 32nd of a pixel, which tells on noise.
        assert np.abs(crop.astype(int) - host.cut(raster, region, size)).mean() < 2


@seeded
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 11), st.integers(1, 11), st.sampled_from([8, 40])),
    st.sampled_from([3, 5]),
    st.sampled_from([1, 2]),
    st.booleans(),
)
def test_the_depthwise_convolution_agrees_with_torch(device, shape, side, stride, relu):
    generator, channels = torch.Generator().manual_seed(0), shape[-1]
    x, kernel, bias = (
        torch.randn(each, generator=generator).half()
        for each in (shape, (side, side, channels), (channels,))
    )
    ours = kernels.depthwise(*(each.to(device) for each in (x, kernel, bias)), stride, relu=relu)
    layer = x.double().permute(0, 3, 1, 2), kernel.double().permute(2, 0, 1)[:, None], bias.double()
    theirs = F.conv2d(*layer, stride, side // 2, groups=channels).permute(0, 2, 3, 1)
    torch.testing.assert_close(ours.cpu(), (theirs.relu() if relu else theirs).half())


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_kernels_compile_with_nvrtc(architecture):
    code = compiled_by_nvrtc(kernels.SOURCE, architecture)
    assert b"resample" in code and b"depthwise" in code
