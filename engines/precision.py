"""The arithmetic that torch trains and labels in."""

import torch


def fastest_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. A CPU that must imitate it takes eight times as long."""
    is_native = device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)
