"""The table of docs/sizing.md, for any inputs. It is arithmetic, and measures nothing.

python -m benchmarks.sizing [--frame-ms MS] [--fps N] [--cameras N ...]
"""

import argparse
from math import ceil

from nodes.machine import CORES_PER_WORKER

FRAME_MS = 16
"""A live frame on one core of the bf16 machine: that of docs/performance.md, rounded up."""
SUPERVISOR_MS = 0.22
"""Under load, from benchmarks/supervisor.py."""
LOAD = 0.7
CORES_PER_MACHINE = 32
VIDEO_MBIT, RESULT_KB, SIGHTING_KB = 0.5, 5.5, 3
SIGHTINGS_A_DAY, DAYS_KEPT = 2000, 14
SITE_GB, WORKER_GB, CAMERA_GB = 1.5, 0.9, 0.05
SERIES_PER_CAMERA = 33


def needs(cameras: int, fps: float, frame_ms: float) -> dict[str, float]:
    frames = cameras * fps

    def units(ms_per_frame: float) -> int:
        return ceil(round(frames * ms_per_frame / 1000 / LOAD, 6))

    cores, sites = units(frame_ms), units(SUPERVISOR_MS)
    workers = ceil(cores / CORES_PER_WORKER)
    return {
        "Frames a second": frames,
        "Cores for workers": cores,
        "Sites, each with a core for its supervisor": sites,
        f"Machines of {CORES_PER_MACHINE} cores": ceil((cores + sites) / CORES_PER_MACHINE),
        "Memory, GB": sites * SITE_GB + workers * WORKER_GB + cameras * CAMERA_GB,
        "Video in, Mbit/s": cameras * VIDEO_MBIT,
        "Results out, Mbit/s for each subscriber": frames * RESULT_KB * 8 / 1000,
        "Sightings kept, GB": cameras * SIGHTINGS_A_DAY * DAYS_KEPT * SIGHTING_KB / 1e6,
        "Results under `--out`, GB a day": frames * 86_400 * RESULT_KB / 1e6,
        "Prometheus series": cameras * SERIES_PER_CAMERA,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frame-ms", type=float, default=FRAME_MS)
    parser.add_argument("--fps", type=float, default=5)
    parser.add_argument("--cameras", type=int, nargs="+", default=[20, 1000, 100_000])
    options = parser.parse_args()
    fps, frame_ms = options.fps, options.frame_ms
    per_core = LOAD * 1000 / (frame_ms * fps)
    print(f"At {frame_ms:g} ms a frame and {fps:g} frames a second, ", end="")
    print(f"**one core serves {per_core:.1f} cameras**.\n")
    columns = [needs(cameras, fps, frame_ms) for cameras in options.cameras]
    print("| cameras |", " | ".join(f"{cameras:,}" for cameras in options.cameras), "|")
    print("|---|" + "--:|" * len(columns))
    for row in columns[0]:
        print(f"| {row} |", " | ".join(f"{ceil(column[row]):,}" for column in columns), "|")


if __name__ == "__main__":
    main()
