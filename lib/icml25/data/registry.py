"""The real data sets: where each file comes from, what it must hash to, and fetching it.

The entries are the JSON files in `sources/`, one a folder. A file is named `FOLDER/FILE`.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from icml25.errors import InputError, RunError

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class DataFile:
    """One pinned file, with the title, licence and credit of the data set it belongs to."""

    name: str
    url: str
    sha256: str
    dataset: str
    licence: str
    credit: str


@cache
def entries() -> Mapping[str, DataFile]:
    """Every registered file, by name."""
    files = {}
    for source in sorted(Path(__file__).with_name("sources").glob("*.json")):
        for dataset in json.loads(source.read_text(encoding="utf-8")):
            for file, pin in dataset["files"].items():
                name = f"{source.stem}/{file}"
                about = dataset["title"], dataset["licence"], dataset["credit"]
                files[name] = DataFile(name, pin["url"], pin["sha256"], *about)
    return files


def lookup(name: str) -> DataFile:
    """The registry's entry for `name`."""
    if name not in entries():
        raise InputError(f"{name!r} is not in the data registry (icml25/data/sources).")
    return entries()[name]


def cache_folder() -> Path:
    """Where downloads are kept: `ICML25_CACHE`, or else the user's cache folder."""
    import pooch

    return Path(os.environ.get("ICML25_CACHE") or pooch.os_cache("icml25")).expanduser().absolute()


def find(file: DataFile) -> Path | None:
    """A checked copy of `file` in a folder of `ICML25_DATA` or in the cache, if there is one."""
    for folder in filter(None, os.environ.get("ICML25_DATA", "").split(os.pathsep)):
        path = Path(folder).expanduser().absolute() / file.name
        if path.is_file():
            if (found := _sha256(path)) != file.sha256:
                raise RunError(
                    f"{path} is not the registered file: its SHA-256 is {found}, and should be "
                    f"{file.sha256}. Remove it, or replace it with {file.url}"
                )
            return path
    cached = cache_folder() / file.name
    return cached if cached.is_file() and _sha256(cached) == file.sha256 else None


def fetch(file: str | DataFile) -> Path:
    """The path of a checked copy of `file`, downloading it if there is none."""
    file = lookup(file) if isinstance(file, str) else file
    return find(file) or _download(file)


def _download(file: DataFile) -> Path:
    import pooch

    target = cache_folder() / file.name
    pooch.get_logger().setLevel("WARNING")
    try:
        # pooch downloads to a temporary name, and moves the file only once its hash is right.
        pooch.retrieve(
            file.url,
            known_hash=f"sha256:{file.sha256}",
            fname=target.name,
            path=target.parent,
            downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16),
        )
    except (OSError, ValueError) as error:
        raise RunError(
            f"Could not download {file.name} from {file.url}\n"
            f"Cause: {error}\n"
            f"To supply it by hand, save it as {target}, or as {file.name} inside a folder "
            "named in ICML25_DATA."
        ) from error
    return target


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
