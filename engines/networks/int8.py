"""Eight-bit arithmetic for the detector and the parser's quick trunk, which it speeds up by a third."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn

KEPT_SHARE = 0.9999
"""Of a layer's inputs that fit its range. Clipping the rest buys the others finer steps."""


def mark(*parts: nn.Module) -> None:
    """Give each dense convolution a place, saved with the weights, for the range of its input."""
    for layer in nn.ModuleList(parts).modules():
        if isinstance(layer, nn.Conv2d) and layer.groups == 1:
            layer.register_buffer("input_range", torch.zeros(2))


def _marked(network: nn.Module) -> Iterable[nn.Conv2d]:
    convolutions = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    return [layer for layer in convolutions if hasattr(layer, "input_range")]


@torch.no_grad()
def calibrate(network: nn.Module, run: Callable[[], object], batches: int = 8) -> None:
    """Fill in the ranges. Each call of `run` puts a batch of training pictures through `network`."""

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].flatten()
        outliers = int(len(values) * (1 - KEPT_SHARE)) + 1
        ends = [values.topk(outliers, largest=largest).values[-1] for largest in (False, True)]
        layer.get_buffer("input_range").add_(torch.stack(ends) / batches)

    network.eval()
    hooks = [layer.register_forward_pre_hook(watch) for layer in _marked(network)]
    for layer in _marked(network):
        layer.get_buffer("input_range").zero_()
    for _ in range(batches):
        run()
    for hook in hooks:
        hook.remove()


def _shapes(x: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """torch.export has to be told what the rounding operators give: values, and which of them fit."""
    return torch.empty_like(x), torch.empty_like(x, dtype=torch.bool)


torch.library.register_fake("aten::fake_quantize_per_channel_affine_cachemask", _shapes)
torch.library.register_fake("aten::fake_quantize_per_tensor_affine_cachemask", _shapes)


def quantise(network: nn.Module, kernel_limit: int) -> None:
    """Round the marked layers' inputs and kernels. OpenVINO turns that into integer arithmetic."""
    for layer in _marked(network):
        low, high = layer.get_buffer("input_range").tolist()
        if high > low:
            step = (high - min(low, 0)) / 255
            zero = round(-min(low, 0) / step)
            layer.forward = partial(_rounded, layer, kernel_limit, step, zero)  # type: ignore[method-assign]


def _rounded(layer: nn.Conv2d, limit: int, step: float, zero: int, x: Tensor) -> Tensor:
    steps = layer.weight.abs().amax((1, 2, 3)) / limit + 1e-9
    zeros = torch.zeros_like(steps, dtype=torch.int32)
    kernel = torch.fake_quantize_per_channel_affine(layer.weight, steps, zeros, 0, -limit, limit)
    return layer._conv_forward(
        torch.fake_quantize_per_tensor_affine(x, step, zero, 0, 255), kernel, layer.bias
    )
