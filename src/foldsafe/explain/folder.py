"""`predict --explain`: a folder with one heat map for each image that was given a class."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path

import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from foldsafe.core.errors import InputError, counted
from foldsafe.core.files import OUTPUT_MARKER, replacing
from foldsafe.core.progress import console
from foldsafe.data.scan import holds_others_files, printable
from foldsafe.explain.drawing import overlay
from foldsafe.explain.heat import heat_map
from foldsafe.explain.memory import remembering
from foldsafe.model.bundle import MANIFEST, Model
from foldsafe.model.predict import predict_files

SOFTWARE = "foldsafe heat map"  # in each PNG's header; only a file that says so is ever replaced
UNPORTABLE = re.compile(r'[<>:"\\|?*\x00-\x1f]|[. ]$')  # on Windows; this also defuses ".." and "C:"
LONGEST_NAME = 240  # bytes, which leaves room for a number and the suffix


def explain_files(model: Model, inputs: Sequence[Path], max_megapixels: float, folder: Path) -> pd.DataFrame:
    """`predict_files`, with the maps written to `folder`, and named in `heat_map` and `heat_map_method`."""
    require_usable(folder, inputs)
    model = replace(model, stages=remembering(model.stages))
    maps = MapFolder(folder, shared_folders(inputs))
    drawn: list[tuple[str, str]] = []

    def draw(name: str, picture: NDArray, predicted: str) -> None:
        heat = heat_map(model.stages, picture, model.classes.index(predicted))
        method = f"none: {heat.reason}" if heat.reason else heat.method
        drawn.append((maps.write(name, overlay(picture, heat)), method))

    table = predict_files(model, inputs, max_megapixels, draw)
    diagnosed = table["predicted"] != ""
    for name in table.loc[~diagnosed, "file"]:
        maps.drop_stale(name)
    if blank := sum(method.startswith("none") for _, method in drawn):
        console.print(f"Left {counted(blank, 'image')} uncoloured; the column heat_map_method says why.")
    columns = pd.DataFrame(drawn, table.index[diagnosed], ["heat_map", "heat_map_method"], dtype="str")
    return table.join(columns.reindex(table.index, fill_value=""))


def require_usable(folder: Path, inputs: Sequence[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.\nGive --explain a new or empty folder.")
    if inside := [path for path in inputs if path.resolve().is_relative_to(folder.resolve())]:
        raise InputError(
            f"The heat maps would be written among the images, as {folder} holds {inside[0]}.\n"
            "Give --explain a new or empty folder."
        )
    ours = [
        place for place in (folder.resolve(), *folder.resolve().parents) if (place / OUTPUT_MARKER).exists()
    ]
    if models := [place for place in ours if (place / MANIFEST).exists()]:
        raise InputError(
            f"{models[0]} is a model's folder, which must hold no patient's picture.\n"
            "Give --explain a folder outside it."
        )
    if holds_others_files(folder):
        raise InputError(
            f"{folder} already holds files that foldsafe did not write.\n"
            "Give --explain a new or empty folder."
        )


def shared_folders(inputs: Sequence[Path]) -> str:
    """How all the inputs' paths begin, up to a slash."""
    levels = zip(*(printable(path.as_posix()).split("/")[:-1] for path in inputs), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, levels))


def is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return f"tEXtSoftware\0{SOFTWARE}".encode() in file.read(80)


def folded(name: str) -> str:
    """Windows and macOS take names that differ only in case, or in how an accent is encoded, for one."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class MapFolder:
    path: Path
    shared: str  # left off names that are not relative, so that /home/me/a.jpg becomes a.jpg.png
    taken: set[str] = field(default_factory=set)

    def names_for(self, name: str) -> Iterator[str]:
        """The image's suffix stays, so that a.jpg and a.png get a map each."""
        if name.startswith(("/", "../")) or Path(name).drive:
            name = name.removeprefix(self.shared)
        parts = [UNPORTABLE.sub("_", part) for part in name.split("/") if part]
        stem = "/".join(part.encode()[:LONGEST_NAME].decode(errors="ignore") for part in parts)
        return (f"{stem}-{number}.png" if number > 1 else f"{stem}.png" for number in count(1))

    def holds(self, name: str) -> bool:
        return (self.path / name).parent.resolve().is_relative_to(self.path.resolve())

    def is_free(self, name: str) -> bool:
        path = self.path / name
        return folded(name) not in self.taken and (not os.path.lexists(path) or is_ours(path))

    def write(self, image: str, pixels: NDArray) -> str:
        """Save an image's map, and return its name in the folder."""
        name = next(filter(self.is_free, self.names_for(image)))
        if not self.holds(name):
            raise InputError(
                f"{(self.path / name).parent} is a link that leads out of {self.path}.\n"
                "Give --explain a new or empty folder."
            )
        header = PngInfo()
        header.add_text("Software", SOFTWARE)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / OUTPUT_MARKER).touch()
            with replacing(self.path / name) as scratch:
                Image.fromarray(pixels).save(scratch, pnginfo=header, compress_level=1)
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path / name}: {error.strerror or error}.\nGive --explain another folder."
            ) from error
        self.taken.add(folded(name))
        return name

    def drop_stale(self, image: str) -> None:
        """An earlier run's map must not stand for an image that now has no diagnosis."""
        name = next(self.names_for(image))
        if self.holds(name) and self.is_free(name) and is_ours(self.path / name):
            (self.path / name).unlink()
