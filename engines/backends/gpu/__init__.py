"""The back ends for NVIDIA GPUs. docs/gpu.md describes them."""
