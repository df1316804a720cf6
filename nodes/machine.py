"""What this machine offers, and the one place where its cores are shared out."""

import math
import os
import resource
from pathlib import Path

from platformdirs import user_cache_path, user_state_path

CORES_PER_WORKER = 4
"""Beyond this, a worker's threads queue for Python's global lock."""

CAMERAS_PER_GPU_WORKER = 3
"""So many are known to fit, at 30 frames a second, into the one core that a Python process has."""

OPEN_FILES = 65_536

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
"""A child's environment. Work is spread by frame, so no library may start a pool of its own."""


def cores() -> int:
    """Those that this process may use, within its container's quota."""
    allowed = os.process_cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return allowed if quota == "max" else min(allowed, math.ceil(int(quota) / int(period)))


def worker_threads(max_workers: int | None, total: int | None = None) -> list[int]:
    """How many threads each worker gets, of `total` cores or else of this machine's."""
    total = total or cores()
    workers = min(math.ceil(total / CORES_PER_WORKER), max_workers or total)
    return [(total + index) // workers for index in range(workers)]


def gpu_worker_threads(cameras: int, gpus: int, *, live: bool) -> list[int]:
    """As `worker_threads`, with as many workers on each GPU. A file keeps a worker busy by itself."""
    wanted = math.ceil(cameras / (CAMERAS_PER_GPU_WORKER if live else 1) / gpus)
    room = max(cores() * 3 // 4 // gpus, 1)  # The rest is for decoders, supervisor and AdaptNet.
    workers = max(min(gpus * min(wanted, room), cameras), 1)
    return [1 if live else 2] * workers  # A file's second thread decodes.


def allow_open_files() -> None:
    """The usual soft limit of 1,024 is soon reached, with a socket for each camera and viewer."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def cache_folder() -> Path:
    return user_cache_path("svp-stream")


def default_state_folder() -> Path:
    return user_state_path("svp-stream")
