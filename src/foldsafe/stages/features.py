"""Run the stages that learn nothing once per image, and keep their output on disk."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from foldsafe.core.cache import Shelf, key_of
from foldsafe.core.errors import DamagedCache
from foldsafe.core.progress import progress
from foldsafe.data.store import DECODING_KEY, pixels_of
from foldsafe.stages.base import BATCH, STEPS, Chain, Fixed, HasWeights, Pretrained, Step, through
from foldsafe.stages.pixels import Resize


@dataclass(frozen=True, eq=False)
class CachedRows:
    """Rows that are read when asked for. The system's file cache holds as many as fit in memory."""

    shelf: Shelf
    digests: NDArray

    @cached_property
    def first(self) -> np.memmap:
        try:
            return np.load(self.shelf.path(self.digests[0]), mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise discarded(self.shelf.path(self.digests[0])) from error

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.first.shape)

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: Any) -> NDArray:
        digests = self.digests[rows]
        batch = np.empty((len(digests), *self.first.shape), self.first.dtype)
        for digest, row in zip(digests, batch, strict=True):
            # All rows have the same header. Parsing it each time would double the cost of an epoch's reading.
            with self.shelf.path(digest).open("rb") as file:
                file.seek(self.first.offset)
                whole = file.readinto(row) == row.nbytes
            if not whole:
                raise discarded(self.shelf.path(digest))
        return batch

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[:], dtype)


def discarded(path: Path) -> DamagedCache:
    path.unlink()
    return DamagedCache(f"The cache file {path} was damaged, and is now deleted.\nRun the command again.")


def describe(step: Step) -> dict[str, Any]:
    return {"use": STEPS.name_of(type(step)), **asdict(cast(Any, step))}


def identity(step: Step) -> tuple[object, ...]:
    """All that a step's output depends on. A step whose code changes its output raises its `version`."""
    weights = step.fingerprint() if isinstance(step, HasWeights) else None
    return describe(step), getattr(step, "version", 1), weights


def shelf_of(chain: Chain) -> Shelf:
    return Shelf("features", key_of(DECODING_KEY, [identity(step) for step in chain]))


def fixed_stages(chain: Chain, x: Any) -> list[Fixed]:
    """Make the fixed stages of steps that learn nothing. The batch `x` tells each its input's shape."""
    stages: list[Fixed] = []
    for step in chain:
        if isinstance(step, Pretrained):
            stages.append(step.build(through(stages, x).shape[1:]))
        else:
            stages.append(cast(Fixed, step))
    return stages


def features(digests: Iterable[str], chain: Sequence[Step]) -> CachedRows:
    """The chain's output for each image. Only what the cache lacks is computed."""
    chain = tuple(chain)
    rows = CachedRows(shelf_of(chain), np.array(list(digests), dtype=object))
    missing = [digest for digest in dict.fromkeys(rows.digests) if digest not in rows.shelf]
    for done in reversed(range(len(chain))):  # start from the longest prefix that another chain has left
        if not missing:
            break
        source = shelf_of(chain[:done]) if done else None
        ready = [digest for digest in missing if source is None or digest in source]
        if ready:
            compute(ready, source, chain[done:], rows.shelf)
            missing = [digest for digest in missing if digest not in rows.shelf]
    return rows


def compute(digests: list[str], source: Shelf | None, chain: Chain, shelf: Shelf) -> None:
    def load(batch: list[str]) -> Any:
        if source is None:
            return [pixels_of(digest) for digest in batch]
        return np.stack([source[digest] for digest in batch])

    networks = [step.name.partition(".")[0] for step in chain if isinstance(step, Pretrained)]
    names = networks or [describe(step)["use"] for step in chain if not isinstance(step, Resize)]
    with progress(f"Running {', '.join(names)}", len(digests) if names else 0) as advance:
        stages = fixed_stages(chain, load(digests[:1]))
        for start in range(0, len(digests), BATCH):
            batch = digests[start : start + BATCH]
            for digest, output in zip(batch, through(stages, load(batch)), strict=True):
                shelf[digest] = output
            advance(len(batch))
