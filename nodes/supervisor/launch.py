"""What a run's children are told at their start, and which machines they start on."""

import logging
from contextlib import ExitStack
from pathlib import Path

import zmq
from msgspec.structs import replace

from engines.backends.gpu import driver
from engines.backends.gpu.choice import choose
from engines.weights import SHIPPED, Weights
from nodes import machine
from nodes.cluster.join import joined
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.detect import input_pixels
from nodes.site import Site
from nodes.supervisor.gpus import Gpus, check_device
from nodes.supervisor.local import ThisMachine
from nodes.supervisor.machines import Machines
from stream.errors import BadInput
from stream.messages import FileView, Launch
from stream.recording import Probe

log = logging.getLogger(__name__)


def launch_for(options: Options, config: Config, private: Path, probes: dict[str, Probe]) -> Launch:
    """The pattern of every child's. Their sockets go in `private`."""
    if len(bytes(private / "worker-1000")) > zmq.IPC_PATH_MAX_LEN:
        raise BadInput(
            f"{private.parent} is too long a path for sockets; set TMPDIR to a shorter one"
        )
    files = (
        FileView(found.height, found.width, input_pixels(config.cameras[name].detector_size))
        for name, found in probes.items()
    )
    return Launch(
        name="",
        uplink=f"ipc://{private}/up",
        downlink=f"ipc://{private}/",
        threads=1,
        backend=options.backend,
        weights=str(options.weights or SHIPPED),
        cache=str(machine.cache_folder()),
        detector=options.detector,
        fusion=options.fusion,
        out=str(options.out) if options.out else None,
        labels=options.labels,
        video=options.video,
        overwrite=options.overwrite,
        live=config.is_live,
        first_file=next(files, None),
        teacher=config.adaptation.teacher and not options.detector,
        cpu_share=config.adaptation.cpu_share,
    )


def open_machines(stack: ExitStack, site: Site, launch: Launch, digest: str) -> Machines:
    options, config = site.options, site.file
    files, device = None if config.is_live else len(config.cameras), config.adaptation.device
    if options.cluster:
        if device not in (None, "cpu"):
            log.warning("On a cluster AdaptNet uses the CPU, whatever adaptation.device says")
        return stack.enter_context(joined(options, launch, digest, files))
    # Chosen here, since a GPU's workers are laid out otherwise, and none then repeats a refused trial.
    build = choose(options.backend, Weights(Path(launch.weights)), Path(launch.cache))
    check_device(device, gpus := len(driver.gpus()) if build else 0)
    if build:
        return Gpus(
            replace(launch, backend=build.name), gpus, device, lambda: len(site.config.cameras)
        )
    if launch.backend == "auto":
        launch = replace(launch, backend="openvino")
    return ThisMachine(launch, machine.worker_threads(files))
