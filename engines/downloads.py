"""Models from the Hugging Face hub, which is asked for each only once."""

import logging
from pathlib import Path

import transformers
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError

log = logging.getLogger(__name__)


def nearest(name: str) -> str:
    """The folder of an earlier download, or else the name. Given a name, transformers would ask the
    hub for news at every start, and wait half a minute at a site that cannot reach it."""
    # The weights are fetched last, so with them the rest is there.
    cached = Path(name).exists() or try_to_load_from_cache(name, "model.safetensors")
    return str(Path(cached).parent) if isinstance(cached, str) else name


def prepare_to_load(name: str) -> None:
    """Say so if that will download it, and raise OSError at once if the hub is out of reach."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").handlers.clear()  # Its lines reach our log as well.
    if Path(nearest(name)).exists():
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
