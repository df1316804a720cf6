"""Integer arithmetic on this CPU, whichever it is."""

import numpy as np
import openvino as ov
import pytest
import torch

from engines.backends.openvino import arithmetic
from engines.networks import int8


@pytest.mark.skipif(not arithmetic().kernel_limit, reason="this CPU runs in float32")
@pytest.mark.parametrize("side", [1, 3])
def test_the_largest_products_do_not_overflow(side):
    layer, full = torch.nn.Conv2d(32, 32, side, bias=False), torch.ones(1, 32, 8, 8)
    torch.nn.init.ones_(layer.weight)
    int8.mark(layer)
    int8.calibrate(layer, lambda: layer(full))
    int8.quantise(layer, arithmetic().kernel_limit)
    model = ov.convert_model(torch.export.export(layer, (full,)), input=[full.shape])
    compiled = ov.compile_model(model, "CPU")
    np.testing.assert_allclose(compiled(full.numpy())[0], 32 * side**2, rtol=0.01)
