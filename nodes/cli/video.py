"""The commands that look at video and pictures."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nodes.cli.options import (
    Backend,
    Duration,
    EveryFrame,
    Fusion,
    Overwrite,
    Switch,
    WeightsFolder,
    positive,
)
from stream.errors import BadInput

log = logging.getLogger(__name__)

NO_RESULTS = "No frame was parsed, so there are no results."

app = typer.Typer()


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone()


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", description="The default is a new folder, svp-demo.")
    ] = None,
    overwrite: Overwrite = False,
    serve: Annotated[
        bool,
        Option("--serve", description="Loop the clip as a camera, and show it in the console."),
    ] = False,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", description="For --serve. The default is 127.0.0.1:9780."),
    ] = None,
) -> None:
    """Run on a short clip that comes with the package, and write an overlay video."""
    from nodes.commands import demo

    if serve and out:
        raise BadInput("--serve writes no files; remove --out, or --serve")
    if listen and not serve:
        raise BadInput("--listen is for the console; add --serve")
    if serve:
        demo.serve(listen)
        return
    summary, overlay = demo.demo(out, overwrite=overwrite)
    if not summary.frames:
        log.info(NO_RESULTS)
        return
    print(
        f"{summary.frames} frames at {summary.ms_per_frame} ms each. The overlay is {overlay.resolve()}"
    )


@app.command()
def run(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]SOURCE...",
            description="RTSP or HTTP URLs, files, or webcams such as 0.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", description="Cameras, zones, rules and outputs, in YAML."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", description="Write results.jsonl and summary.json here.")
    ] = None,
    labels: Annotated[
        bool, Option("--labels", description="Also write a label picture of each frame.")
    ] = False,
    video: Annotated[bool, Option("--video", description="Also write an overlay video.")] = False,
    overwrite: Overwrite = False,
    state: Annotated[
        Path | None, Option(metavar="DIR", description="Where heads and sightings are kept.")
    ] = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            description="For metrics and the console. Live default: 127.0.0.1:9780.",
        ),
    ] = None,
    publish: Annotated[
        str | None,
        Option(
            metavar="ENDPOINT", description="The ZeroMQ feed. Live default: tcp://127.0.0.1:9781."
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            description="Run the workers on this Ray cluster, which you started.",
        ),
    ] = None,
    duration: Duration = None,
    max_fps: Annotated[
        float | None,
        Option(
            metavar="N",
            callback=positive,
            description="Parse at most this many of a live camera's frames a second.",
        ),
    ] = None,
    start: Annotated[
        datetime | None,
        Option(
            metavar="TIME",
            parser=_moment,
            description="When a file's first frame was shot, as in 2027-01-02T08:00Z.",
        ),
    ] = None,
    backend: Backend = "auto",
    detector: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            description="A hub model or folder to find people with, such as facebook/detr-resnet-50.",
        ),
    ] = None,
    weights: WeightsFolder = None,
    fusion: Fusion = Switch.ON,
    detect_every_frame: EveryFrame = False,
    adapt: Annotated[
        Switch | None,
        Option(
            description="Tune to each camera. The default is on for live ones, and off for files."
        ),
    ] = None,
) -> None:
    """Parse the people in cameras' streams or in video files."""
    from nodes.commands.run import run
    from nodes.config.options import Options

    summary = run(
        Options(
            sources=sources or [],
            config=config,
            out=out,
            labels=labels,
            video=video,
            overwrite=overwrite,
            state=state,
            listen=listen,
            publish=publish,
            cluster=cluster,
            duration_seconds=duration,
            max_fps=max_fps,
            start=start,
            backend=backend,
            detector=detector,
            weights=weights,
            fusion=fusion == Switch.ON,
            detect_every_frame=detect_every_frame,
            adapt=None if adapt is None else adapt == Switch.ON,
        )
    )
    if not summary.frames:
        log.info(NO_RESULTS)
        return
    pace = (
        f" at {summary.ms_per_frame} ms each"
        if summary.ms_per_frame
        else f", {summary.dropped} dropped"
    )
    log.info(
        "%d frames%s. %s",
        summary.frames,
        pace,
        f"The results are in {out}" if out else "To keep results, add --out DIR.",
    )


@app.command()
def parse(
    images: Annotated[list[Path], Argument(metavar="IMAGE...")],
    out: Annotated[Path, Option(metavar="DIR", description="Gets STEM.png for each picture.")],
    whole_image: Annotated[
        bool, Option("--whole-image", description="Each picture is one person's box.")
    ] = False,
    overwrite: Overwrite = False,
    backend: Backend = "auto",
    weights: WeightsFolder = None,
) -> None:
    """Label the parts of the people in still pictures."""
    from nodes.commands.parse import parse

    parse(
        images, out, whole_image=whole_image, overwrite=overwrite, backend=backend, folder=weights
    )


@app.command()
def bench(
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", description="The default is the demo's clip.")
    ] = None,
    streams: Annotated[
        int, Option(metavar="N", ge=1, le=1000, description="How many copies to run.")
    ] = 1,
    json: Annotated[bool, Option("--json", description="Print the figures as JSON.")] = False,
    duration: Duration = None,
    backend: Backend = "auto",
    weights: WeightsFolder = None,
    fusion: Fusion = Switch.ON,
    detect_every_frame: EveryFrame = False,
) -> None:
    """Measure the time that a frame takes, from decoding to its written result."""
    from nodes.commands.bench import bench, describe
    from nodes.config.options import Options
    from stream.results import to_json

    chosen = Options(
        duration_seconds=duration,
        backend=backend,
        weights=weights,
        fusion=fusion == Switch.ON,
        detect_every_frame=detect_every_frame,
    )
    summary = bench(source, streams, chosen)
    print(to_json(summary).decode() if json else describe(summary))
