"""Access to a Hugging Face repository. The user's hub cache is read, but never written."""

import threading
from collections.abc import Callable
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from tqdm import tqdm  # type: ignore[import-untyped]

from gatewright.errors import UsageError

WEIGHTS_FILE = "model.safetensors"
_MAX_TIMEOUT_SECONDS = 86_400
_LISTING_TIMEOUT_SECONDS = 30


def open_repository(repository: str, download_directory: Path) -> tuple[list[str], Callable[[str], Path]]:
    """Return the file names of `repository`, and a function that returns a local path for one of them.

    The function downloads a file to `download_directory` unless the hub cache has it.

    Raises:
        UsageError: The repository cannot be listed, and the hub cache does not have its weights.
    """
    # tqdm's default lock is a semaphore, which Python reports as leaked when the server process is killed.
    tqdm.set_lock(threading.RLock())
    # Some mirrors tell their users to set these timeouts to decades, which overflows the HTTP client's pool timeout.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        model_info = huggingface_hub.model_info(repository, timeout=_LISTING_TIMEOUT_SECONDS)
    except (HfHubHTTPError, OfflineModeIsEnabled, httpx2.TransportError) as error:
        if weights_file := _find_cached_file(repository, WEIGHTS_FILE):
            snapshot_directory = weights_file.parent
            return [file.name for file in snapshot_directory.iterdir()], snapshot_directory.joinpath
        raise _convert_hub_error(error, repository) from error

    def fetch_file(name: str) -> Path:
        return _find_cached_file(repository, name, model_info.sha) or Path(
            huggingface_hub.hf_hub_download(
                repository, name, revision=model_info.sha, local_dir=download_directory, tqdm_class=tqdm
            )
        )

    return [file.rfilename for file in model_info.siblings or ()], fetch_file


def _find_cached_file(repository: str, name: str, revision: str | None = None) -> Path | None:
    path = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def _convert_hub_error(error: Exception, repository: str) -> UsageError:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return UsageError(
            f"The hub has no repository {repository}, or access to it is denied.",
            code="repository_not_found",
            hint="Check the name, or set HF_TOKEN.",
        )
    return UsageError(
        f"{repository} must be downloaded once, and the hub is unreachable ({type(error).__name__}).",
        code="hub_unreachable",
        hint="Check the network, or use local:<GGUF file>.",
    )
