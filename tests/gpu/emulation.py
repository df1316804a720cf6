"""The kernels' own source, compiled as C++ and run one thread after another on CPU tensors."""

import ctypes
import hashlib
import subprocess
from functools import cache
from importlib.metadata import files

import numpy as np

OPTIONS = ["-O1", "-march=native", "-ffp-contract=off", "-shared", "-fPIC", "-nostdlib"]
CUDA = """
#define __global__
#define __device__
extern "C" float fabsf(float), expf(float), floorf(float), rintf(float), tanhf(float),
    fmaxf(float, float), fminf(float, float), powf(float, float);
static int max(int a, int b) { return a > b ? a : b; }
static int min(int a, int b) { return a < b ? a : b; }
using half = _Float16;
static struct { int x; } blockIdx, blockDim, threadIdx;

template <class... Rest> static void grid(void (*kernel)(int, Rest...), const long* words) {
  struct Threads {  // Braces take the words in order, which a call's brackets would not.
    Threads(void (*kernel)(int, Rest...), int count, Rest... rest) {
      // A GPU, too, starts more threads than there is work.
      for (threadIdx.x = 0; threadIdx.x < count + 32; threadIdx.x++) kernel(count, rest...);
    }
  };
  Threads{kernel, int(*words++), (Rest)*words++...};
}
"""


def launcher(folder):
    """A stand-in for `kernels.launch`. Its `sources` are all that it has run."""
    (folder / "cuda_fp16.h").write_text(CUDA)

    @cache
    def compiled(source, name):
        path = folder / f"{hashlib.sha256((CUDA + name + source).encode()).hexdigest()[:16]}.so"
        entry = f'\nextern "C" void run(const long* words) {{ grid({name}, words); }}'
        command = ["g++", *OPTIONS, "-I", folder, "-o", path, "-xc++", "-"]
        if not path.exists():
            subprocess.run(command, input=source + entry, text=True, check=True)
        launch.sources.add(source)
        return ctypes.CDLL(path).run

    def launch(source, name, count, memory, *numbers):
        words = np.array([count, *memory, *numbers], np.int64)
        compiled(source, name)(ctypes.c_void_p(words.ctypes.data))

    launch.sources = set()
    return launch


def compiled_by_nvrtc(source, architecture):
    """It comes with torch's wheels, and needs no driver."""
    from cuda.bindings import nvrtc

    header = next(each for each in files("nvidia-cuda-runtime") if each.name == "cuda_fp16.h")
    options = [f"-arch={architecture}".encode(), f"-I{header.locate().parent}".encode()]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    assert not int(status), log.decode()
    nvrtc.nvrtcGetCUBIN(program, code := bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
    return code
