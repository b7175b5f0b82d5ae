"""`captrans review`: the page in `review_page/`, and the routes that it calls."""

from __future__ import annotations

import gc
import hashlib
import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import babel
from fastapi import APIRouter, Depends, FastAPI, Header, Query
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from fairseq_captrans.formats.review_table import Row
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.web.guards import Guards
from fairseq_captrans.web.listening import bound_socket, run_until_stopped, token_for
from fairseq_captrans.web.refusals import explain_errors
from fairseq_captrans.workflows.reviewing.decisions import captioned, one_line, passed_over
from fairseq_captrans.workflows.reviewing.models import Age
from fairseq_captrans.workflows.reviewing.retraining import STEPS
from fairseq_captrans.workflows.reviewing.review import Assignment, Card, Conflict, Review

PAGE = Path(__file__).with_name("review_page")
MOST_CHARACTERS = 2000
SIDES = {"large": 1600, "small": 400}
CARDS_A_PAGE = 48

Json = dict[str, Any]


class Decision(BaseModel):
    name: str
    version: str
    action: Literal["caption", "add", "skipped", "unusable", "restore"]
    text: str = ""
    began_from: str = ""
    rows: list[Row] = Field([], max_length=1000)  # to restore

    def applied_to(self, rows: list[Row]) -> list[Row]:
        if self.action == "restore":
            return [Row(*map(one_line, row)) for row in self.rows]
        if self.action in ("skipped", "unusable"):
            return passed_over(rows, self.action)
        return captioned(rows, self.text, self.began_from, beside=self.action == "add")

    def check_length(self) -> None:
        if max(map(len, [self.text, self.began_from, *(text for row in self.rows for text in row)])) > MOST_CHARACTERS:
            raise HTTPException(422, f"A caption may have {MOST_CHARACTERS:,} characters. Shorten it.")


def serve_review(assignment: Assignment, *, host: str, port: int) -> None:
    gc.set_threshold(50_000)  # or looking for cycles among 100,000 new rows takes a fifth of the start
    with bound_socket(host, port) as bound:
        address, port = bound.getsockname()[:2]
        token = token_for(address)
        with Review(assignment) as review:
            name = socket.gethostname() if ip_address(address).is_unspecified else address
            link = f"http://{f'[{name}]' if ':' in name else name}:{port}/" + (
                f"#token={quote(token)}" if token else ""
            )
            bound.listen()
            say(f"Open {link} in a browser. Each caption is saved at once, in {assignment.file}. Ctrl-C ends it.")
            run_until_stopped(application(review, token=token), bound)


def application(review: Review, *, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(_routes(review))
    app.mount("/assets", _Assets(directory=PAGE))
    app.get("/")(lambda: FileResponse(PAGE / "index.html", headers={"Cache-Control": "no-cache"}))
    explain_errors(app)
    app.add_middleware(Guards, token=token, max_megabytes=1, public=("/", "/assets/"))
    return app


class _Assets(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """After an upgrade, no browser may mix old scripts with new ones."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def _routes(review: Review) -> APIRouter:
    assignment = review.assignment
    places = (os.fsencode(path.resolve()) for path in (assignment.file, assignment.photos))
    work = hashlib.sha256(b"\0".join(places)).hexdigest()[:12]

    def check_work(x_work: Annotated[str, Header()] = work) -> None:
        """A page may outlive its server, and the next one on this port may have other photos of the same names."""
        if x_work != work:
            raise HTTPException(410, "This page is of another review than the one that runs now. Load it again.")

    def known(name: str) -> str:
        if name not in review.album.names:
            raise HTTPException(404, "There is no such photo.")
        return name

    routes = APIRouter(prefix="/api", dependencies=[Depends(check_work)])

    @routes.get("/setting")
    def setting() -> Json:
        file = assignment.file.name.encode(errors="replace").decode()
        return {"work": work, "file": file, "steps": STEPS, "language": _language(assignment.language)}

    @routes.get("/status")
    def status() -> Json:
        training = review.retraining.status
        result = training.result and asdict(training.result) | {"photos": len(training.result.photos)}
        if result and training.result:
            result["began_from_machine"] = review.began_from_machine(training.result.photos)
        return {
            "counts": review.counts(),
            "has_model": review.model is not None,
            "chosen_model": review.models.chosen,
            "problem": _sendable(review.problem),
            "restored": review.restored,
            "training": vars(training)
            | {"detail": _sendable(training.detail), "seconds": time.time() - training.began, "result": result},
        }

    @routes.post("/next")
    def next_cards(page: Annotated[str, Query(max_length=64)]) -> list[Card]:
        return review.next_cards(page)

    @routes.get("/card")
    def card(name: str) -> Card:
        return review.cards([known(name)])[0]

    @routes.get("/cards")
    def cards(
        words: Annotated[str, Query(max_length=200)] = "",
        states: str = "",
        start: Annotated[int, Query(ge=0)] = 0,
        order: Literal["name", "confidence"] = "name",
    ) -> Json:
        total, found = review.search(words, states.split(), start, CARDS_A_PAGE, least_sure_first=order == "confidence")
        return {"total": total, "cards": found}

    @routes.get("/picture")
    def picture(name: str, size: Literal["large", "small"] = "large") -> Response:
        content = review.album.jpeg(known(name), SIDES[size])
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    @routes.post("/decide")
    def decide(decision: Decision) -> Response:
        decision.check_length()
        try:
            before, card = review.change(known(decision.name), decision.version, decision.applied_to)
        except Conflict:
            problem = "This photo has been changed elsewhere."
            return JSONResponse({"error": problem, "card": asdict(review.cards([decision.name])[0])}, 409)
        except (UserError, OSError) as error:
            raise HTTPException(422, _sendable(str(error))) from error
        return JSONResponse({"before": before, "card": asdict(card), "counts": review.counts()})

    @routes.post("/train")
    def train() -> Json:
        review.train()
        return status()

    @routes.post("/train/stop")
    def stop() -> Json:
        review.retraining.stop()
        return status()

    @routes.post("/model")
    def choose_model(age: Age) -> Json:
        review.models.choose(age)
        return status()

    return routes


def _language(code: str) -> Json:
    """A language that Babel does not know takes its direction from the text."""
    tag = code.replace("_", "-")
    with suppress(ValueError, babel.UnknownLocaleError):
        locale = babel.Locale.parse(tag, sep="-")
        return {"tag": tag, "name": locale.language_name or tag, "direction": locale.text_direction}
    return {"tag": tag, "name": tag, "direction": "auto"}


def _sendable(text: str) -> str:
    """A path may have bytes that are no UTF-8."""
    return text.encode(errors="replace").decode()
