"""Children as processes of this machine, spread over its GPUs."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from nodes.machine import gpu_worker_threads
from nodes.supervisor.children import PATIENCE_SECONDS
from nodes.supervisor.local import Subprocess
from nodes.supervisor.machines import Role
from stream.errors import BadInput
from stream.messages import Launch

VISIBLE = "CUDA_VISIBLE_DEVICES"


def check_device(device: str | None, gpus: int) -> None:
    if device and device.startswith("cuda") and int(device.removeprefix("cuda:")) >= gpus:
        known = f"only {gpus} GPU{'s' * (gpus > 1)}" if gpus else "no GPU"
        raise BadInput(f"adaptation.device is {device}, and this back end has {known}; remove it")


class Gpus:
    patience_seconds: float = PATIENCE_SECONDS

    def __init__(
        self, launch: Launch, count: int, device: str | None, cameras: Callable[[], int]
    ) -> None:
        """AdaptNet has `device` to itself if another GPU is left. Without one it shares the last,
        or for files takes the CPU, on which training repeats exactly."""
        names = os.environ.get(VISIBLE, ",".join(map(str, range(count)))).split(",")[:count]
        self.serving = [name for i, name in enumerate(names) if device != f"cuda:{i}"] or names
        self.launch = replace(
            launch,
            device=device or (f"cuda:{count - 1}" if launch.live else "cpu"),
            cpu_share=launch.cpu_share if self.serving == names else 1,
        )
        self.uplink, self.cameras = launch.uplink, cameras
        self.homes: dict[str, str] = {}
        """Each worker's GPU, which the one that replaces it keeps."""

    @property
    def shares(self) -> list[int]:
        return gpu_worker_threads(self.cameras(), len(self.serving), live=self.launch.live)

    def start(self, role: Role, name: str, threads: int) -> Subprocess:
        if role == "adapt":
            return Subprocess(role, self.launch, name, threads)
        # It sees one GPU, so that no library can leave a context on another.
        gpu = self.homes.setdefault(name, self.serving[len(self.homes) % len(self.serving)])
        return Subprocess(role, self.launch, name, threads, {VISIBLE: gpu})
