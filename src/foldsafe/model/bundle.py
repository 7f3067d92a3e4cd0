"""A model on disk: a JSON manifest, arrays and ONNX graphs. Loading one runs no Python from it."""

import zipfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import foldsafe.model.calibration  # noqa: F401  (registers its stage)
from foldsafe.core.cache import digest_of
from foldsafe.core.errors import InputError
from foldsafe.core.files import OUTPUT_MARKER, read_json, replacing, save_arrays, write_json
from foldsafe.model.conformal import Votes
from foldsafe.model.familiarity import Familiarity
from foldsafe.model.seen import Fingerprints
from foldsafe.stages.base import FIXED, Fixed

FORMAT = 2  # format 1 had no memory, screens or votes
MANIFEST = "model.json"


@dataclass(frozen=True, eq=False)
class Memory:
    """What a model keeps of its training images, to tell copies of them and images unlike them."""

    shared: int  # so many of the model's own stages lead to the frozen features that are compared,
    stages: tuple[Fixed, ...]  # and then these
    familiarity: Familiarity
    fingerprints: Fingerprints


@dataclass(frozen=True, eq=False)
class Model:
    classes: tuple[str, ...]
    stages: tuple[Fixed, ...]  # from decoded pictures to calibrated probabilities
    floors: NDArray  # (classes,), the least probability at which a class is plausible
    seen: frozenset[str]  # digests of the training files
    about: dict[str, Any]  # how it was made, for people to read
    memory: Memory | None = None
    screens: dict[str, float] = field(default_factory=dict)  # the least probability that flags each class
    votes: Votes | None = None


def save_fields(part: Any, folder: Path, stem: str) -> dict[str, Any]:
    """Write a dataclass's arrays and graph, and return its entry of the manifest."""
    values = {each.name: getattr(part, each.name) for each in fields(part)}
    arrays = {name: values.pop(name) for name, value in list(values.items()) if isinstance(value, np.ndarray)}
    paths = []
    if arrays:
        paths.append(folder / f"{stem}.npz")
        save_arrays(paths[-1], arrays)
    if "graph" in values:
        paths.append(folder / f"{stem}.onnx")
        with replacing(paths[-1]) as scratch:
            scratch.write_bytes(values.pop("graph"))
    files = {path.name: digest_of(path) for path in paths}
    return {"settings": values, "files": files}


def load_fields(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    values = dict(entry["settings"])
    for name, digest in entry["files"].items():
        path = folder / Path(name).name  # never outside the model's folder
        if digest_of(path) != digest:
            raise ValueError(f"{name} is not the file that was saved")
        if path.suffix == ".onnx":
            values["graph"] = path.read_bytes()
        else:
            with np.load(path, allow_pickle=False) as arrays:
                values.update(arrays)
    return values


def save_stage(stage: Any, folder: Path, stem: str) -> dict[str, Any]:
    return {"kind": FIXED.name_of(type(stage)), **save_fields(stage, folder, stem)}


def load_stage(entry: dict[str, Any], folder: Path) -> Fixed:
    return FIXED[entry["kind"]](**load_fields(entry, folder))


def save_stages(stages: tuple[Fixed, ...], folder: Path, stem: str) -> list[dict[str, Any]]:
    return [save_stage(stage, folder, f"{stem}-{number}") for number, stage in enumerate(stages, 1)]


def save_memory(memory: Memory, folder: Path) -> dict[str, Any]:
    return {
        "shared": memory.shared,
        "stages": save_stages(memory.stages, folder, "familiarity"),
        "familiarity": save_fields(memory.familiarity, folder, "familiarity"),
        "fingerprints": save_fields(memory.fingerprints, folder, "fingerprints"),
    }


def load_memory(entry: dict[str, Any], folder: Path) -> Memory:
    return Memory(
        entry["shared"],
        tuple(load_stage(stage, folder) for stage in entry["stages"]),
        Familiarity(**load_fields(entry["familiarity"], folder)),
        Fingerprints(**load_fields(entry["fingerprints"], folder)),
    )


def save_model(model: Model, folder: Path) -> None:
    """The manifest comes last, so a folder that has one is whole."""
    (folder / MANIFEST).unlink(missing_ok=True)
    save_arrays(folder / "seen.npz", {"digests": np.array(sorted(model.seen), dtype="S32")})
    (folder / OUTPUT_MARKER).touch()
    manifest = {
        "format": FORMAT,
        "classes": model.classes,
        "floors": model.floors.tolist(),
        "screens": model.screens,
        "stages": save_stages(model.stages, folder, "stage"),
        "memory": model.memory and save_memory(model.memory, folder),
        "votes": model.votes and save_fields(model.votes, folder, "votes"),
        "about": model.about,
    }
    write_json(folder / MANIFEST, manifest)


def model_folder(path: Path) -> Path:
    """The folder itself, or the model of a run folder."""
    folder = next((folder for folder in (path, path / "model") if (folder / MANIFEST).is_file()), None)
    if folder is None:
        raise InputError(
            f"There is no model in {path}.\nName the folder that a finished study wrote, or its model folder."
        )
    return folder


def load_model(path: Path) -> Model:
    """Open a model folder, or the model of a run folder."""
    folder = model_folder(path)
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"The model in {folder} has format {manifest['format']}, and this foldsafe reads up to "
                f"{FORMAT}.\nUpgrade foldsafe."
            )
        with np.load(folder / "seen.npz", allow_pickle=False) as arrays:
            seen = frozenset(arrays["digests"].astype(str).tolist())
        stages = tuple(load_stage(entry, folder) for entry in manifest["stages"])
        memory, votes = manifest.get("memory"), manifest.get("votes")
        return Model(
            tuple(manifest["classes"]),
            stages,
            np.array(manifest["floors"]),
            seen,
            manifest["about"],
            memory and load_memory(memory, folder),
            manifest.get("screens", {}),
            votes and Votes(**load_fields(votes, folder)),
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model in {folder} is damaged ({type(error).__name__}: {error}).\n"
            "Copy the whole folder again from where it was made."
        ) from error
