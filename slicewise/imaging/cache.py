"""Whatever does not learn is computed once and kept on disk, under a key that covers all that shaped it."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs
import xxhash

from slicewise.atomic import replacing

# Raise this whenever code changes what an existing key would hold.
CACHE_VERSION = 1


def cache_home() -> Path:
    """The folder of all entries: one of our own, so that clearing it touches nothing else in `SLICEWISE_CACHE`."""
    root = Path(os.environ.get("SLICEWISE_CACHE") or platformdirs.user_cache_dir("slicewise")).expanduser()
    return root / "slicewise-entries"


def cache_key(*parts: object) -> str:
    """A key for content digests and settings, which must be JSON values."""
    return xxhash.xxh3_128_hexdigest(json.dumps([CACHE_VERSION, *parts], sort_keys=True).encode())


def entry_path(kind: str, name: str) -> Path:
    """Where an entry lies, in folders that only this user can open."""
    folder = cache_home() / kind
    if not folder.is_dir():
        for private in (folder.parent.parent, folder.parent, folder):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name


def store(kind: str, name: str, write: Callable[[BinaryIO], object]) -> None:
    """Write an entry whole or not at all. On a full or read-only disk the run goes on without it."""
    with suppress(OSError), replacing(entry_path(kind, name)) as scratch, scratch.open("wb") as file:
        scratch.chmod(0o600)
        write(file)


def cached_array(kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The entry, memory-mapped and read-only. One that is absent or truncated is computed and stored."""
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(entry_path(kind, f"{key}.npy"), mmap_mode="r"))
    array = compute()
    store(kind, f"{key}.npy", lambda file: np.save(file, array))
    return array


def cached_json(kind: str, key: str, compute: Callable[[], Any]) -> Any:
    """Like `cached_array`, for a JSON value."""
    with suppress(OSError, ValueError):
        return json.loads(entry_path(kind, f"{key}.json").read_bytes())
    text = json.dumps(compute())
    store(kind, f"{key}.json", lambda file: file.write(text.encode()))
    return json.loads(text)


def cache_sizes() -> dict[str, int]:
    """Bytes held, by kind of entry."""
    kinds = sorted(cache_home().glob("*"))
    return {kind.name: sum(file.stat().st_size for file in kind.rglob("*") if file.is_file()) for kind in kinds}


def clear_cache() -> None:
    """Delete every entry."""
    if cache_home().exists():
        shutil.rmtree(cache_home())
