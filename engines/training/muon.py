"""Muon for convolutions, where torch's takes only matrices."""

import torch
from torch import Tensor, nn


def kernels_of(model: nn.Module) -> list[Tensor]:
    """Those that it suits: a normalisation follows them, and they do not read the picture itself."""
    return [
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d) and layer.bias is None and layer.in_channels > 3
    ]


def _matrix(kernel: Tensor) -> Tensor:
    """A view, as long as the kernel's channels are innermost."""
    return kernel.permute(0, 2, 3, 1).flatten(1)


class KernelMuon(torch.optim.Muon):
    def __init__(self, kernels: list[Tensor], rate: float, weight_decay: float) -> None:
        self.kernels, self.views = kernels, [_matrix(each.data) for each in kernels]
        super().__init__(self.views, rate, weight_decay, momentum=0.9, ns_steps=4)

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for kernel, view in zip(self.kernels, self.views, strict=True):
            view.grad = None if kernel.grad is None else _matrix(kernel.grad)
        super().step(closure)  # type: ignore[no-untyped-call]
