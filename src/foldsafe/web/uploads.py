"""Receive a form's files into a scratch folder, within limits.

Starlette's own form parser has no limit on a file, and keeps small files in memory and large ones
without a path, which the decoders need.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from foldsafe.core.errors import InputError
from foldsafe.data.scan import IMAGE_SUFFIXES

MAX_FILES = 1000  # in one request, whose whole answer is held in memory
HOW = "Send the images as multipart/form-data, as curl -F files=@photo.jpg does."


@dataclass(frozen=True)
class Limits:
    max_file_mb: float
    max_request_mb: float
    max_megapixels: float

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if not 0 < limit < float("inf"):
                raise InputError(f"--{name.replace('_', '-')} is {limit:g}.\nGive a number above 0.")


@dataclass(frozen=True)
class Upload:
    name: str  # as the client gave it, and never used as a path
    path: Path


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.4g} MB" if size < 1e9 else f"{size / 1e6:,.0f} MB"


async def body_of(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    """The body in pieces. One that declares too great a length is refused before any is read."""

    def require_within_limit(size: int, qualifier: str) -> None:
        if size > limits.max_request_mb * 1e6:
            raise HTTPException(
                413,
                f"The request is too large: {qualifier}{megabytes(size)}, and the limit is "
                f"{limits.max_request_mb:,g} MB (--max-request-mb).",
            )

    require_within_limit(int(request.headers.get("content-length", 0)), "")
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        require_within_limit(received, "at least ")
        yield chunk


@dataclass
class Receiver:
    """The callbacks of the multipart parser."""

    folder: Path
    limits: Limits
    declared: int  # bytes in the request, or 0 if it does not say
    uploads: list[Upload] = field(default_factory=list)
    headers: bytearray = field(default_factory=bytearray)  # of the present part, one to a line
    file: BinaryIO | None = None
    complete: bool = False

    def add_to_header(self, data: bytes, start: int, end: int) -> None:
        self.headers += data[start:end]

    def open(self) -> None:
        lines = self.headers.decode("latin-1").split("\n")
        self.headers.clear()
        disposition = next((line for line in lines if line.lower().startswith("content-disposition")), "")
        name = parse_options_header(disposition)[1].get(b"filename", b"").decode("utf-8", "backslashreplace")
        if not name:
            raise HTTPException(400, f"The form has a field that is not a file. {HOW}")
        if len(self.uploads) == MAX_FILES:
            raise HTTPException(413, f"The request has over {MAX_FILES:,} files. Send them in several.")
        # Some kinds of file are known only by their suffix.
        suffix = next((suffix for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), "")
        self.uploads.append(Upload(name, self.folder / f"upload-{len(self.uploads)}{suffix}"))
        self.file = self.uploads[-1].path.open("wb")

    def write(self, data: bytes, start: int, end: int) -> None:
        assert self.file
        if self.file.tell() + end - start > self.limits.max_file_mb * 1e6:
            size = f", in a request of {megabytes(self.declared)}" if self.declared else ""
            raise HTTPException(
                413,
                f"{self.uploads[-1].name} is too large{size}: the limit is "
                f"{self.limits.max_file_mb:,g} MB a file (--max-file-mb).",
            )
        self.file.write(data[start:end])

    def close(self) -> None:
        if self.file:
            self.file.close()

    def finish(self) -> None:
        self.complete = True


async def receive(request: Request, folder: Path, limits: Limits) -> list[Upload]:
    """Write each file of the form into `folder`, which the caller deletes."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind != b"multipart/form-data" or b"boundary" not in options:
        raise HTTPException(415, HOW)
    receiver = Receiver(folder, limits, int(request.headers.get("content-length", 0)))
    try:
        parser = MultipartParser(
            options[b"boundary"],
            {
                "on_header_field": receiver.add_to_header,
                "on_header_value": receiver.add_to_header,
                "on_header_end": lambda: receiver.headers.extend(b"\n"),
                "on_headers_finished": receiver.open,
                "on_part_data": receiver.write,
                "on_part_end": receiver.close,
                "on_end": receiver.finish,
            },
        )
        async for chunk in body_of(request, limits):
            parser.write(chunk)
    except FormParserError as error:
        raise HTTPException(400, f"The form is damaged. {HOW}") from error
    finally:
        receiver.close()
    if not (receiver.complete and receiver.uploads):
        raise HTTPException(400, f"The form is empty or cut short. {HOW}")
    return receiver.uploads
