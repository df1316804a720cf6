"""`svp run`: check everything that can be checked, start the parts, and see them stopped."""

import re
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from engines.weights import Weights
from nodes import machine
from nodes.cluster.join import check_cluster
from nodes.config.exposure import check_listen, check_publish
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.logs import counting_failed_writes, failed_writes, logging_aside
from nodes.out import OUTPUTS, keep_inputs, prepare
from nodes.outputs import Outputs
from nodes.site import Site
from nodes.state.folder import locked, write_whole
from nodes.state.segments import SEGMENT_NAME
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.display import Display
from nodes.supervisor.launch import launch_for, open_machines
from nodes.supervisor.loop import Supervisor
from nodes.supervisor.summary import Summary
from nodes.systemd import Notifier
from stream.bus import CurveKeys, Feed
from stream.errors import BadInput, Failure, cause_of
from stream.metrics import Metrics
from stream.names import escaped
from stream.recording import Probe, probe

if TYPE_CHECKING:
    from nodes.web.server import Server


def run(options: Options) -> Summary:
    # These close last: a terminal that is paused would hold up all that came after them.
    with logging_aside(), ExitStack() as terminal:
        return _run(options, terminal)


def _run(options: Options, terminal: ExitStack) -> Summary:
    _check(options)
    machine.allow_open_files()
    file = options.read()
    options, live = options.settled(file), file.is_live
    check_listen(options.listen, file.access)
    check_publish(options.publish, file.access)
    check_cluster(options.cluster)
    probes, digest = _probe_files(file), Weights.at(options.weights).digest()

    with ExitStack() as stack:
        private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="svp-")))
        server = _open_server(stack, options, file)
        feed = _open_feed(stack, options, file)
        state = stack.enter_context(locked(options.state or private / "state"))
        site = Site(options, file, state)
        machines = open_machines(stack, site, launch_for(options, file, private, probes), digest)
        if options.out:
            _prepare_out(options.out, file, overwrite=options.overwrite)
        metrics = Metrics()
        stack.enter_context(counting_failed_writes(metrics.write_failures.inc))
        outputs = stack.enter_context(closing(Outputs(site, state, feed)))
        cameras = Cameras(options, probes, state, digest, metrics)
        cameras.want(site.config.cameras)
        metrics.build.info({"version": version("svp-stream"), "weights": digest})
        supervisor = Supervisor(machines, cameras, feed)
        outputs.attach(supervisor)
        if server:
            server.start(site, supervisor, outputs.events)
        supervisor.observers.append(terminal.enter_context(closing(Display(cameras))))
        supervisor.observers.append(stack.enter_context(closing(Notifier(supervisor, site))))
        if options.stoppable:
            _on_signals(stack, supervisor.stopping.set, site.reload_soon if live else None)
        supervisor.run(live=live, duration_seconds=options.duration_seconds)
        if not live:
            outputs.drain(supervisor.stopping.is_set)
    return _conclude(supervisor, outputs, options.out, live=live)


def _conclude(supervisor: Supervisor, outputs: Outputs, out: Path | None, *, live: bool) -> Summary:
    """Once all has closed. The summary is written even if the run then fails."""
    summary = supervisor.tally.summary(
        live=live,
        cpu_seconds=supervisor.cpu_seconds,
        backend=supervisor.crew.backend,
        precision=supervisor.crew.precision,
        threads=sum(worker.threads for worker in supervisor.crew.workers),
        weights=supervisor.cameras.digest,
    )
    if out and (live or summary.frames):
        _write_summary(out / "summary.json", summary, live=live)
    losses = () if live else outputs.losses(was_stopped=supervisor.stopping.is_set())
    if errors := [*supervisor.cameras.errors, *losses]:
        raise Failure("\n".join(errors))
    return summary


def _check(options: Options) -> None:
    if not options.sources and not options.config and not options.listen:
        raise BadInput(
            "there is nothing to run; name a video file or a camera's URL, or give --config"
        )
    named = [*options.sources, str(options.out), str(options.weights)]
    if any(re.search("[\ud800-\udfff]", each) for each in named):
        raise BadInput("a source or a folder has a name that is not UTF-8; rename it")
    if (options.labels or options.video) and not options.out:
        raise BadInput("--labels and --video need a folder; add --out DIR")
    if options.adapt and not options.fusion:
        raise BadInput("--adapt on learns from fused parses; remove --fusion off")


def _probe_files(config: Config) -> dict[str, Probe]:
    """A looped file is refused at once too, if it is no video."""
    sources = {name: camera.source for name, camera in config.cameras.items()}
    found = {n: probe(Path(s.location)) for n, s in sources.items() if s.kind in ("file", "loop")}
    return {name: found[name] for name in config.files}


def _open_server(stack: ExitStack, options: Options, config: Config) -> Server | None:
    if not options.listen:
        return None
    from nodes.web.server import Server

    return stack.enter_context(closing(Server(options.listen, config.access.tls)))


def _open_feed(stack: ExitStack, options: Options, config: Config) -> Feed | None:
    curve = config.access.curve
    keys = CurveKeys(curve.secret_key.get_secret_value(), curve.clients) if curve else None
    return stack.enter_context(closing(Feed(options.publish, keys))) if options.publish else None


def _on_signals(
    stack: ExitStack, stop: Callable[[], None], reload: Callable[[], None] | None
) -> None:
    """A hang-up reloads a service. It stops a run of files, unless that is under nohup."""
    actions = dict.fromkeys((signal.SIGINT, signal.SIGTERM), stop)
    if reload or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        actions[signal.SIGHUP] = reload or stop
    for number in actions:
        before = signal.signal(number, lambda caught, _: actions[signal.Signals(caught)]())
        stack.callback(signal.signal, number, before)


def _prepare_out(out: Path, config: Config, *, overwrite: bool) -> None:
    outputs = [out / escaped(name) / output for name in config.files for output in OUTPUTS]
    keep_inputs([Path(camera.source.location) for camera in config.files.values()], outputs)
    prepare(out, outputs + ([] if config.is_live else [out / "summary.json"]), overwrite=overwrite)


def _write_summary(path: Path, summary: Summary, *, live: bool) -> None:
    """A service keeps its last one, and has stopped in good order even if its disk is full."""
    try:
        if live and path.exists():
            ended = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            path.rename(path.with_stem(f"summary-{ended.strftime(SEGMENT_NAME)}"))
        write_whole(path, msgspec.json.format(msgspec.json.encode(summary)) + b"\n", mode=0o666)
    except OSError as error:
        problem = f"cannot write {path}: {cause_of(error)}"
        if not live:
            raise Failure(problem) from error
        failed_writes.error("%s", problem)
