"""Models from the Hugging Face hub, which is asked for each only once."""

import logging
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

log = logging.getLogger(__name__)


def nearest(name: str) -> str:
    """The folder of an earlier download, or else the name. Given a name, transformers would ask the
    hub for news at every start, and wait half a minute at a site that cannot reach it."""
    # The weights are fetched last, so with them the rest is there.
    cached = Path(name).exists() or try_to_load_from_cache(name, "model.safetensors")
    return str(Path(cached).parent) if isinstance(cached, str) else name


def announce(name: str) -> None:
    """Say so, if loading that model will download it."""
    if not Path(nearest(name)).exists():
        log.info("Fetching %s from the Hugging Face hub. This happens once.", name)
