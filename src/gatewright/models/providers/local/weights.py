"""Resolution of a local model's name to a GGUF file, and the cache of the files that come from hub repositories."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

lazy from filelock import FileLock, Timeout

from gatewright.errors import UsageError
from gatewright.store.project import find_project_directory
lazy from gatewright.models.providers.local.conversion import METADATA_FILES, convert_to_gguf, read_metadata
lazy from gatewright.models.providers.local.hub import WEIGHTS_FILE, open_repository

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q6_k", "q8_0")
_SHARD_SUFFIX_PATTERN = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_WEIGHTS_INDEX_FILE = "model.safetensors.index.json"


def find_weights(model_name: str) -> Path:
    """Return the GGUF file of a model, after downloading and converting it if it is not cached.

    Args:
        model_name: `local`, `local:<GGUF file>` or `local:<hub repository>`.

    Raises:
        UsageError: The file or the repository does not exist, or the model cannot be converted.
    """
    source = model_name.partition(":")[2] or DEFAULT_REPOSITORY
    path = Path(source).expanduser()
    for candidate in (find_project_directory(Path()) / path, path):
        if candidate.is_file():
            return candidate
    if source.lower().endswith(".gguf") or not _REPOSITORY_PATTERN.fullmatch(source):
        raise UsageError(
            f"There is no file {path.absolute()}.",
            code="weights_not_found",
            hint="Use local:<GGUF file>, or local:<owner>/<name> for a hub repository.",
        )
    model_directory = _get_cache_directory() / source.replace("/", "--")
    return _find_first_shard(model_directory) or _populate_cache(model_directory, source)


def _get_cache_directory() -> Path:
    default_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gatewright")
    return Path(os.environ.get("GATEWRIGHT_CACHE") or default_directory).expanduser() / "models"


def _find_first_shard(model_directory: Path) -> Path | None:
    return min(model_directory.glob("*.gguf"), default=None)


def _populate_cache(model_directory: Path, repository: str) -> Path:
    """Create `model_directory` under a file lock, unless another process does so first. Return its first shard."""
    model_directory.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{model_directory}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _print_progress(f"Waiting for another process that is preparing {repository}.")
        lock.acquire()
    try:
        return _find_first_shard(model_directory) or _create_model_directory(model_directory, repository)
    finally:
        lock.release()


def _create_model_directory(model_directory: Path, repository: str) -> Path:
    """Build the files in a staging directory, and rename it so that `model_directory` appears atomically."""
    staging_directory = Path(f"{model_directory}.partial")
    # Only the complete downloads of an interrupted attempt are reused.
    for incomplete_file in staging_directory.rglob("*.incomplete"):
        incomplete_file.unlink()
    output_directory = staging_directory / "output"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    _write_gguf_files(repository, staging_directory / "download", output_directory)
    files = sorted(output_directory.iterdir())
    for file in files:
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
    shutil.rmtree(model_directory, ignore_errors=True)
    output_directory.rename(model_directory)
    shutil.rmtree(staging_directory)
    _print_progress(f"{repository} is ready, in {model_directory}.")
    return model_directory / files[0].name


def _write_gguf_files(repository: str, download_directory: Path, output_directory: Path) -> None:
    file_names, fetch_file = open_repository(repository, download_directory)
    _print_progress(f"Preparing {repository}. This happens once.")
    if shard_names := _select_gguf_shards(file_names):
        for shard in [fetch_file(name) for name in shard_names]:
            # A file in the user's hub cache must stay there.
            transfer_file = shutil.move if shard.is_relative_to(download_directory) else shutil.copy
            transfer_file(shard, output_directory / shard.name)
        return
    if WEIGHTS_FILE not in file_names and _WEIGHTS_INDEX_FILE not in file_names:
        raise UsageError(
            f"The repository {repository} has no GGUF file and no {WEIGHTS_FILE}.",
            code="weights_not_found",
            hint="Use a repository that has a GGUF file.",
        )
    metadata = read_metadata({name: fetch_file(name) for name in METADATA_FILES if name in file_names})
    if WEIGHTS_FILE in file_names:
        shard_names = [WEIGHTS_FILE]
    else:
        weight_map = json.loads(fetch_file(_WEIGHTS_INDEX_FILE).read_bytes())["weight_map"]
        shard_names = sorted(set(weight_map.values()))
    convert_to_gguf(metadata, [fetch_file(name) for name in shard_names], output_directory / "model.gguf")


def _select_gguf_shards(file_names: list[str]) -> list[str]:
    """Return all the shards of the preferred quantization, or an empty list if there is no GGUF model."""

    def rank_file(name: str) -> tuple[list[bool], str]:
        return [quantization not in name.lower() for quantization in _PREFERRED_QUANTIZATIONS], name

    # An mmproj file is an image encoder, and an imatrix file is calibration data.
    candidates = [name for name in file_names if name.endswith(".gguf") and not re.search("mmproj|imatrix", name)]
    base_name = _SHARD_SUFFIX_PATTERN.sub("", min(candidates, key=rank_file, default=""))
    return [name for name in candidates if _SHARD_SUFFIX_PATTERN.sub("", name) == base_name]


def _print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
