"""The routes. Nothing of a request outlives it: results are held by the page that asked for them."""

import asyncio
import json
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import pandas as pd
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from foldsafe.core.files import OUTPUT_MARKER
from foldsafe.core.tables import csv_text
from foldsafe.data.picture import LONGEST_SIDE
from foldsafe.model.bundle import load_model
from foldsafe.web.documents import name_and_documents, page_routes
from foldsafe.web.guard import guarded
from foldsafe.web.results import blank_row, results
from foldsafe.web.uploads import Limits, body_of, receive


def options_of(request: Request) -> tuple[int, bool]:
    options = {"picture": "0", "explain": "false"} | dict(request.query_params)
    picture, explain = options.pop("picture"), options.pop("explain")
    if options or explain not in ("true", "false") or picture not in map(str, range(LONGEST_SIDE + 1)):
        raise HTTPException(400, f"The options are picture=0 to {LONGEST_SIDE}, and explain=true or false.")
    return int(picture), explain == "true"


async def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    return JSONResponse({"error": "foldsafe failed. The terminal where it runs has the details."}, 500)


def application(path: Path, limits: Limits, workers: Executor, decoders: Executor) -> ASGIApp:
    """The page for the model in `path`. Requests wait their turn for `workers`, which bounds the memory."""
    model = load_model(path)
    blank = blank_row(model)
    run_name, documents = name_and_documents(path)
    answer = partial(results, model, blank=blank, decoders=decoders, max_megapixels=limits.max_megapixels)
    about = {
        "name": run_name,
        "classes": model.classes,
        "recipe": model.about.get("recipe", {}).get("name"),
        "images": model.about.get("images"),
        "coverage": model.about.get("coverage"),
        "declines": model.memory is not None,
        "columns": list(blank),
        "documents": {name: route.path for name, route in documents.items()},
        "limits": asdict(limits),
        "output_marker": OUTPUT_MARKER,
    }

    async def describe(request: Request) -> Response:
        return JSONResponse(about)

    async def predict(request: Request) -> Response:
        picture, explain = options_of(request)
        try:
            with TemporaryDirectory(prefix="foldsafe-upload-") as folder:
                uploads = await receive(request, Path(folder), limits)
                job = workers.submit(answer, uploads, picture=picture, explain=explain)
                rows = await asyncio.wrap_future(job)
        except asyncio.CancelledError:  # Uvicorn would greet Ctrl+C with a traceback
            raise HTTPException(503, "foldsafe serve has stopped.") from None
        except OSError as error:
            cause = f"Cannot hold the upload in {gettempdir()}: {error.strerror}."
            raise HTTPException(507, f"{cause} Make room, or set TMPDIR.") from error
        return JSONResponse({"results": rows})

    async def table(request: Request) -> Response:
        body = b"".join([chunk async for chunk in body_of(request, limits)])
        try:
            rows = [
                [row.get(name, empty) for name, empty in blank.items()] for row in json.loads(body)["results"]
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise HTTPException(400, 'Send what /api/predict gave: {"results": [...]}.') from error
        text = csv_text(pd.DataFrame(rows, columns=list(blank)))
        return Response(text.encode("utf-8", "backslashreplace"), media_type="text/csv")

    routes = [
        *page_routes(),
        *documents.values(),
        Route("/api/model", describe),
        Route("/api/predict", predict, methods=["POST"]),
        Route("/api/csv", table, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, ClientDisconnect, Exception), refuse)
    return guarded(Starlette(routes=routes, exception_handlers=handlers))
