"""Finding the image files under a folder, and accounting for everything else that lies there."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from foldsafe.core.errors import InputError
from foldsafe.core.files import OUTPUT_MARKER
from foldsafe.data.decode import DICOM_SUFFIXES, HEAD_BYTES, RAW_SUFFIXES, VOLUME_SUFFIXES, kind_of

# A file with one of these suffixes is meant as an image, so it is listed if it cannot be read.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif"),
    *(".heic", ".heif", ".hif", ".jp2", ".pgm", ".ppm", ".mat"),
    *DICOM_SUFFIXES,
    *VOLUME_SUFFIXES,
    *RAW_SUFFIXES,
)
SYSTEM_NAMES = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir", "icon\r"),
}


@dataclass(frozen=True)
class Found:
    """Every name is relative to the folder, with `/`."""

    images: dict[str, Path] = field(default_factory=dict)  # to decode, sorted by name
    broken: dict[str, str] = field(default_factory=dict)  # dead links, loops and closed folders, with reasons
    others: dict[str, Path] = field(default_factory=dict)  # files that are not images, such as tables
    junk: list[str] = field(default_factory=list)  # hidden and system files, and foldsafe's own outputs

    @property
    def ignored(self) -> list[str]:
        return sorted([*self.others, *self.junk])


def find_files(folder: str | os.PathLike[str]) -> Found:
    """Walk the folder, following links. No folder is read twice."""
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"There is no folder {str(root)!r}. Check the path.")
    found = Found()
    seen = set(root.resolve().parents)  # a link to one of these leads back here
    waiting = deque([(root, "")])
    while waiting:
        path, name = waiting.popleft()
        if (real := path.resolve()) in seen:
            found.broken[name] = "a link to a folder that is already read"
            continue
        seen.add(real)
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if not name:
                raise InputError(
                    f"Cannot read {str(root)!r}: {error.strerror}. Check its permissions."
                ) from None
            found.broken[name] = f"cannot be opened: {error.strerror}"
            continue
        if name and any(entry.name == OUTPUT_MARKER for entry in entries):
            found.junk.append(f"{name}/")
            continue
        for entry in entries:
            inner = f"{name}/{printable(entry.name)}" if name else printable(entry.name)
            if is_folder_else_record(entry, inner, found):
                # Links wait until last, so that a folder is known by its own name.
                (waiting.append if entry.is_symlink() else waiting.appendleft)((Path(entry), inner))
    return Found(dict(sorted(found.images.items())), found.broken, found.others, found.junk)


def is_folder_else_record(entry: os.DirEntry[str], name: str, found: Found) -> bool:
    path = Path(entry)
    if is_junk(entry.name):
        found.junk.append(f"{name}/" if os.path.isdir(entry) else name)  # noqa: PTH112 (never raises)
    elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (never raises)
        found.broken[name] = "a link that leads nowhere"
    elif entry.is_dir():
        return True
    elif not entry.is_file():  # opening a pipe or a device could block
        found.junk.append(name)
    elif is_image(path):
        found.images[name] = path
    else:
        found.others[name] = path
    return False


def holds_others_files(folder: Path) -> bool:
    """Whether it is in use, and was not written by foldsafe."""
    in_use = folder.is_dir() and not all(is_junk(entry.name) for entry in folder.iterdir())
    return in_use and not (folder / OUTPUT_MARKER).exists()


def is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in SYSTEM_NAMES


def is_image(path: Path) -> bool:
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return True
    try:
        with path.open("rb") as file:
            return kind_of(file.read(HEAD_BYTES)) is not None
    except OSError:
        return True  # it may be one; decoding lists it with the reason


def printable(name: str) -> str:
    """Bytes that are not UTF-8 become escapes such as `\\xe9`, which every output can hold."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
