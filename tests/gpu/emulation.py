"""The kernels' own source, compiled as C++ and run one thread after another on CPU tensors."""

import ctypes
import re
import subprocess

import numpy as np
from torch import Tensor

from engines.backends.gpu.kernels import SOURCE

CUDA = """
#include <algorithm>
#include <cmath>
#include <tuple>
#define __global__
#define __device__
using std::max, std::min;
using half = _Float16;
struct { int x; } blockIdx, blockDim, threadIdx;

template <class... Rest> void grid(void (*kernel)(int, Rest...), const long* words) {
  std::tuple<int, Rest...> arguments{int(*words++), (Rest)*words++...};
  // A GPU, too, starts more threads than there is work.
  for (threadIdx.x = 0; threadIdx.x < std::get<0>(arguments) + 32; threadIdx.x++)
    std::apply(kernel, arguments);
}
"""
KERNELS = re.findall(r"__global__ void (\w+)", SOURCE.read_text())


def launcher(folder):
    """A stand-in for `kernels.launch`."""
    (folder / "cuda_fp16.h").write_text(CUDA)
    entries = (f'extern "C" void run_{k}(const long* w) {{ grid({k}, w); }}' for k in KERNELS)
    command = ["g++", "-std=c++17", "-O2", "-march=native", "-shared", "-fPIC", "-I.", "-xc++", "-"]
    source = "\n".join([SOURCE.read_text(), *entries])
    subprocess.run([*command, "-o", "kernels.so"], input=source, text=True, cwd=folder, check=True)
    library = ctypes.CDLL(folder / "kernels.so")

    def launch(name, *arguments):
        words = np.array(
            [x.data_ptr() if isinstance(x, Tensor) else x for x in arguments], np.int64
        )
        getattr(library, f"run_{name}")(ctypes.c_void_p(words.ctypes.data))

    return launch
