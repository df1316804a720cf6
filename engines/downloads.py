"""Models from the Hugging Face hub, which is asked for each only once."""

import logging
import warnings
from contextlib import suppress
from pathlib import Path

import transformers
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError

from engines.errors import Unkept

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
PINNED = {
    "facebook/detr-resnet-50": (
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        ("config.json", "preprocessor_config.json", WEIGHTS),
    ),
    "facebook/dinov2-small": ("ed25f3a31f01632728cabb09d1542f84ab7b0056", ("config.json", WEIGHTS)),
    "facebook/sam-vit-base": ("70c1a07f894ebb5b307fd9eaaee97b9dfc16068f", ("config.json", WEIGHTS)),
}
"""The commits that the weights are trained with, and the files that are read of each."""

warnings.filterwarnings("ignore", "Not enough free disk space")  # The error follows.


def nearest(name: str) -> str:
    """The folder of a download, or else the name. Given a name, transformers would ask the hub for
    news at every start, and wait half a minute at a site that cannot reach it."""
    if folder := _on_disk(name):
        return str(folder)
    return str(_download(name)) if name in PINNED else name


def prepare_to_load(name: str) -> None:
    """Say so if that will download it, and raise OSError at once if the hub is out of reach."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").handlers.clear()  # Its lines reach our log as well.
    if _on_disk(name):
        return
    log.info("Fetching %s from the Hugging Face hub. This happens once.", name)
    if not try_to_load_from_cache(name, "config.json"):
        try:  # Loading would retry for a minute and a half, with a warning each time.
            url, seconds = hf_hub_url(name, "config.json"), constants.HF_HUB_DOWNLOAD_TIMEOUT
            get_hf_file_metadata(url, timeout=seconds, retry_on_errors=False)
        except HfHubHTTPError:
            pass  # It answers, and may only be busy.
        except Exception as error:  # The types are those of the client's own HTTP library.
            raise OSError("the hub is out of reach") from error


def _on_disk(name: str) -> Path | None:
    if Path(name).exists():
        return Path(name)
    # Another model's weights are fetched last, so with them the rest is there.
    commit, files = PINNED.get(name, ("main", [WEIGHTS]))
    found = [try_to_load_from_cache(name, file, revision=commit) for file in files]
    paths = [Path(each) for each in found if isinstance(each, str)]
    return paths[0].parent if len(paths) == len(files) else None


def _download(name: str) -> Path:
    commit, files = PINNED[name]
    try:
        paths = [Path(hf_hub_download(name, file, revision=commit)) for file in files]
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise Unkept(
                f"cannot keep {name} in {constants.HF_HUB_CACHE}: {error.strerror.lower()}; "
                "mend that, or set HF_HOME to another folder"
            ) from error
        raise OSError("the download failed") from error
    for blob in map(Path.resolve, paths):  # The client never takes up or clears a killed download.
        for piece in blob.parent.glob(f"{blob.name}.*incomplete"):
            with suppress(OSError):
                piece.unlink()
    return paths[0].parent
