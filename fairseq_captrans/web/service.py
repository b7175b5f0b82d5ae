"""`captrans serve`: a model, its queue, and the routes that lead to it."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, UploadFile
from fastapi.responses import PlainTextResponse, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from PIL import Image
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from fairseq_captrans.decoding.options import Search
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.support.release import release
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.web.batching import Batcher
from fairseq_captrans.web.chat import Json, Served, check_one_photo
from fairseq_captrans.web.guards import Guards
from fairseq_captrans.web.listening import bound_socket, run_until_stopped, token_for
from fairseq_captrans.web.ollama_routes import ollama_routes
from fairseq_captrans.web.openai_routes import openai_routes
from fairseq_captrans.web.refusals import explain_errors, refusal

# For health checks and browsers, which send no token. These say nothing of the model or of any photo.
_PUBLIC = ("/health", "/docs", "/openapi.json", "/docs-assets/")


def serve(
    model: Path, search: Search, *, host: str, port: int, max_megabytes: int, max_queue: int, precision: str = "auto"
) -> None:
    with bound_socket(host, port) as bound:
        token = token_for(bound.getsockname()[0])
        with loaded(model, search, precision) as served:
            run_until_stopped(application(served, token=token, max_megabytes=max_megabytes, max_queue=max_queue), bound)


@contextmanager
def loaded(model: Path, search: Search, precision: str = "auto") -> Iterator[Served]:
    from fairseq_captrans.inference.captioner import BATCH_SIZE, Captioner
    from fairseq_captrans.inference.loading import model_digest, weights_file

    stream = partial(Captioner.load(model, language=search.language, precision=precision).stream, search=search)
    list(stream([Image.new("RGB", (224, 224))]))  # the first photo loads the encoder, or shows that there is none
    name = Path(os.path.abspath(model)).name.encode(errors="replace").decode()
    weights = weights_file(model).stat()
    with Batcher(stream, BATCH_SIZE) as batcher:
        yield Served(name, model_digest(model), weights.st_size, datetime.fromtimestamp(weights.st_mtime, UTC), batcher)


def application(served: Served, *, token: str | None, max_megabytes: int, max_queue: int) -> FastAPI:
    app = FastAPIOffline(  # FastAPI's own /docs would run another site's script
        title="captrans",
        version=release(),
        description=f"Captions one photo a request. A request may hold {max_megabytes} MB.",
        redoc_url=None,
        static_url="/docs-assets",
        responses={
            "4XX": {"description": "`error` says what is wrong with the request or its photo"},
            503: {"description": "The queue is full"},
        },
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # only gives /docs a field for it
    )
    for routes in (_own_routes, openai_routes, ollama_routes):
        app.include_router(routes(served))
    explain_errors(app)
    app.add_middleware(_Admission, max_queue=max_queue)
    app.add_middleware(Guards, token=token, max_megabytes=max_megabytes, public=_PUBLIC)  # the last added runs first
    return app


def _own_routes(served: Served) -> APIRouter:
    routes = APIRouter(tags=["captrans"])

    @routes.post("/caption")
    async def caption(photo: UploadFile, request: Request) -> Response:
        """The photo's line of `captrans caption --format jsonl`. Its `image` is the name of the uploaded file."""
        check_one_photo(len((await request.form()).getlist("photo")))
        found = await served.batcher.caption(Photo(Path("photo"), content=await photo.read()))
        line = io.StringIO()
        write_captions([(photo.filename or "", found)], "jsonl", line)
        return Response(line.getvalue(), media_type="application/json")

    @routes.head("/health", include_in_schema=False)  # as `wget --spider` and many monitors ask
    @routes.get("/health")
    async def health() -> Json:
        """The port opens only once the model is ready."""
        return {"status": "ok"}

    @routes.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)  # Ollama's clients ask here for life
    async def home() -> Response:
        return PlainTextResponse("captrans is running. Its routes are described at /docs\n")

    return routes


class _Admission:
    """A request takes its place in the queue before its body is read, which bounds the memory of all uploads."""

    def __init__(self, app: ASGIApp, *, max_queue: int) -> None:
        self._app, self._free = app, max_queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        if not self._free:
            answer = refusal(scope["path"], 503, "The queue is full. Try again shortly.", {"Retry-After": "1"})
            return await answer(scope, receive, send)
        if scope["path"].startswith(("/api/", "/v1/")):  # Ollama takes JSON that `curl -d` has labelled a form
            MutableHeaders(scope=scope)["Content-Type"] = "application/json"
        self._free -= 1
        try:
            return await self._app(scope, receive, send)
        finally:
            self._free += 1
