"""The one cache for costly steps, whose key covers everything that a value depends on."""

import dataclasses
import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import joblib
import numpy as np
import platformdirs
from filelock import FileLock
from pydantic import BaseModel

from lrhnb.files import sha256, visible_files

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

#: The libraries whose version can change a number.
LIBRARIES = (
    "accelerate",
    "gudhi",
    "numpy",
    "pot",
    "scikit-learn",
    "scipy",
    "tokenizers",
    "torch",
    "transformers",
    "umap-learn",
)


def cache_folder() -> Path:
    """`$LRHNB_CACHE`, or the user's cache folder. Anything in it may be deleted between runs."""
    return Path(os.environ.get("LRHNB_CACHE") or platformdirs.user_cache_dir("lrhnb"))


@functools.cache
def library_versions() -> dict[str, str]:
    """The installed version of each of `LIBRARIES`."""
    return {name: metadata.version(name) for name in LIBRARIES}


@functools.cache
def implementation() -> str:
    """The SHA-256 of the package's source, the same in a checkout and in an installed wheel."""
    package = Path(__file__).parent
    sources = {
        file.relative_to(package).as_posix(): file.read_text(encoding="utf-8")
        for file in package.rglob("*.py")
        if file.parent != package / "notebooks"
    }
    return fingerprint(dict(sorted(sources.items())))


def _parts(value: Any) -> Iterator[Any]:
    """Buffers that identify `value`. Each is tagged and sized, so no two values share them."""
    torch = sys.modules.get("torch")
    if value is None or isinstance(value, bool | int | float | str | bytes | range | np.generic):
        yield f"{value!r};".encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"array {value.dtype} {value.shape};".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif torch and isinstance(value, torch.Tensor):
        yield f"tensor {value.dtype} {value.shape} {value.device.type};".encode()
        yield value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    elif torch and isinstance(value, torch.dtype | torch.device):
        yield f"{value!r};".encode()
    elif isinstance(value, list | tuple):
        yield f"sequence {len(value)};".encode()
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Mapping):
        yield from _parts(("mapping", list(value.items())))
    elif isinstance(value, np.random.Generator):
        yield from _parts(("generator", value.bit_generator.state, _seeds(value).state))
    elif dataclasses.is_dataclass(value):
        fields = [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        yield from _parts((type(value).__qualname__, fields))
    elif isinstance(value, BaseModel):
        yield from _parts((type(value).__qualname__, dict(value)))
    elif _is_ours(value):
        yield f"function {value.__module__}.{value.__qualname__};".encode()
    else:
        raise TypeError(f"The cache cannot tell when this changes: {value!r:.80}")


def _is_ours(value: Any) -> bool:
    """Only a top-level function of the package is wholly described by the package's source."""
    return (
        inspect.isfunction(value)
        and value.__module__.startswith("lrhnb.")
        and "<" not in value.__qualname__
    )


def _seeds(generator: np.random.Generator) -> Any:
    return generator.bit_generator.seed_seq


def fingerprint(value: Any) -> str:
    """The SHA-256 of a value's content. Dataclass fields with `compare=False` are left out."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()


def cached_file(key: Any, write: Callable[[Path], object]) -> Path:
    """The cache's file for `key`. If it is missing, one process writes it and the others wait."""
    code = fingerprint((implementation(), library_versions()))[:16]
    path = cache_folder() / code / fingerprint(key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            # One fixed name, so that what a killed process left is written over and not kept.
            partial = path.with_suffix(".partial")
            try:
                write(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    return path


def cached(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Wrap a function of this package so that equal arguments are computed once.

    A `Generator` among the arguments ends in the same state whether or not the value was stored.

    >>> spectrum = cached(decompose)(scatter(gamma))  # doctest: +SKIP
    """

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        bound = inspect.signature(function).bind(*arguments, **keywords)
        bound.apply_defaults()
        generators = [v for v in bound.arguments.values() if isinstance(v, np.random.Generator)]

        def compute(path: Path) -> None:
            value = function(*arguments, **keywords)
            ends = [(g.bit_generator.state, _seeds(g).n_children_spawned) for g in generators]
            joblib.dump((value, ends), path)

        value, ends = joblib.load(cached_file((function, bound.arguments), compute))
        for generator, (state, children) in zip(generators, ends, strict=True):
            generator.bit_generator.state = state
            generator.spawn(children - _seeds(generator).n_children_spawned)
        return value

    return call


def content_hash(path: Path) -> str:
    """A file's SHA-256, or for a folder a hash of its files' names and SHA-256s."""
    if path.is_dir():
        files = visible_files(path)
        return fingerprint({f.relative_to(path).as_posix(): content_hash(f) for f in files})
    status = path.stat()
    if status.st_size < 50_000_000:
        return sha256(path)
    # Any write moves the change time, which a program cannot set back.
    key = (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return cached_file(key, lambda file: file.write_text(sha256(path))).read_text()
