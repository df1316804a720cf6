"""Folds each batch norm into its convolution, and gives that the quickest kernel for its shape."""

import torch
from torch import Tensor, nn

from engines.backends.gpu.kernels import depthwise


class Fused(nn.Module):
    def __init__(self, layer: nn.Conv2d, *, relu: bool) -> None:
        super().__init__()
        self.layer, self.relu = layer.half().to(memory_format=torch.channels_last), relu
        side, stride = layer.kernel_size[0], layer.stride[0]
        is_plain = layer.padding == (side // 2,) * 2 and layer.dilation == (1, 1)
        self.is_pointwise = is_plain and side == stride == layer.groups == 1
        self.is_depthwise = is_plain and layer.groups == layer.out_channels and not layer.groups % 8

    def forward(self, x: Tensor) -> Tensor:
        layer, x = self.layer, x.half().contiguous(memory_format=torch.channels_last)
        kernel, bias, cells = layer.weight, layer.get_parameter("bias"), x.permute(0, 2, 3, 1)
        if self.is_pointwise:
            product = torch._addmm_activation if self.relu else torch.addmm
            mixed = product(bias, cells.flatten(0, 2), kernel.flatten(1).T)
            cells = mixed.unflatten(0, cells.shape[:3])
        elif self.is_depthwise:
            taps = kernel[:, 0].permute(1, 2, 0).contiguous()
            cells = depthwise(cells, taps, bias, layer.stride[0], relu=self.relu)
        else:  # The library's own bias would be a kernel by itself, and this one fuses.
            x = layer._conv_forward(x, kernel, None) + bias[:, None, None]
            return x.relu() if self.relu else x
        return cells.permute(0, 3, 1, 2)


def fuse(network: nn.Module) -> nn.Module:
    """In place. Layers are taken to run in the order of their definition, which the check against
    eager torch confirms."""
    for parent in list(network.modules()):
        names, layers = [*parent._modules, ""], [*parent._modules.values(), None]
        for i, (layer, norm, after) in enumerate(zip(layers, layers[1:], layers[2:], strict=False)):
            if not (isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)):
                continue
            activation = getattr(norm, "act", nn.Identity())  # timm's norms hold their own.
            relu = isinstance(activation, nn.ReLU) or isinstance(after, nn.ReLU)
            setattr(parent, names[i], Fused(nn.utils.fuse_conv_bn_eval(layer, norm), relu=relu))
            setattr(parent, names[i + 1], nn.Identity() if relu else activation)
            if isinstance(after, nn.ReLU):
                setattr(parent, names[i + 2], nn.Identity())
    return network
