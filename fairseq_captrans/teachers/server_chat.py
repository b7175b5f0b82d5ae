"""A model behind a server that speaks OpenAI's chat protocol. Nothing is sent anywhere but to the user's URL."""

from __future__ import annotations

import base64
import io
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import Any

from PIL import Image

from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.extras import require_extra
from fairseq_captrans.teachers.chat import SERVER_PREFIX, TEMPERATURE_OF_A_RETRY, Question
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.teachers.replies import CUT_OFF, REFUSED
from fairseq_captrans.teachers.server_settings import KEY, TIMEOUT, ServerSettings

RETRIES = 3  # by the client: of a lost connection, a time-out, 408, 409, 429 and 5xx, as late as Retry-After asks
TOKENS_AT_FIRST, TOKENS_OF_A_RETRY = 512, 2048  # a model's reasoning counts too
_UNFINISHED = ("length", "abort", "error", "repetition")  # all but the first are vLLM's


class ServerModel:
    is_remote = True

    def __init__(self, name: str, url: str | None) -> None:
        self._name, self._settings = name.removeprefix(SERVER_PREFIX), ServerSettings.read(url)
        if not self._name:
            raise UserError(f"{SERVER_PREFIX} names no model", f"Add the server's name for it: {SERVER_PREFIX}NAME.")
        require_extra("teachers", ["openai"], "a teacher behind a server")
        import openai

        self._openai, url = openai, self._settings.url
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._settings.key or "none",  # the client insists on one
            timeout=openai.Timeout(self._settings.timeout, connect=10),
            max_retries=RETRIES,
            # A proxy from the environment would get to read plain HTTP, even what is meant for this machine.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=url.startswith("https:")),
        )
        self._refused_options: set[str] = set()
        self.identity = json.dumps([url, self._name])
        self.credit = Credit(os.path.basename(self._name) if self._name.startswith(("/", ".", "~")) else self._name)

    def reply(self, questions: Sequence[Question], attempt: int) -> list[Draft]:
        # Unlike an executor's, these threads are not waited for after Ctrl-C.
        with ThreadPool(self._settings.requests_at_once) as threads:
            outcomes = threads.map(lambda question: self._try(self._client, question, attempt), questions, chunksize=1)
        if not any(isinstance(outcome, Draft) for outcome in outcomes):
            self._check_server(with_picture=questions[0].picture is not None, failure=outcomes[0])
        return [
            outcome if isinstance(outcome, Draft) else Draft("", fault=self._fault(outcome), passing=True)
            for outcome in outcomes
        ]

    def _try(self, client: Any, question: Question, attempt: int) -> Draft | Exception:
        messages = question.messages(_content(question))
        while True:
            options = self._options(attempt)
            try:
                return _draft(client.chat.completions.create(model=self._name, messages=messages, **options))
            except self._openai.BadRequestError as error:
                if error.param not in options or error.param == "max_completion_tokens":
                    return error
                self._refused_options.add(error.param)
            except (self._openai.APIError, ValueError) as error:
                return error

    def _options(self, attempt: int) -> dict[str, float]:
        """OpenAI's reasoning models refuse a temperature and `max_tokens`, whose newer name Ollama does not know."""
        limit = "max_completion_tokens" if "max_tokens" in self._refused_options else "max_tokens"
        options = {"temperature": TEMPERATURE_OF_A_RETRY if attempt else 0, "seed": attempt}
        options[limit] = TOKENS_OF_A_RETRY if attempt else TOKENS_AT_FIRST
        return {name: value for name, value in options.items() if name not in self._refused_options}

    def _check_server(self, *, with_picture: bool, failure: Draft | Exception) -> None:
        """When all requests failed, a trivial one tells whether the server is at fault, or just those questions."""
        if getattr(failure, "status_code", None) not in (401, 404, *range(300, 400)):
            trivial = Question("Say yes.", Image.new("RGB", (64, 64), "grey") if with_picture else None)
            failure = self._try(self._client.with_options(max_retries=0), trivial, 0)
        if isinstance(failure, Exception):
            problem = f"{self._fault(failure)} ({self._detail(failure)})"
            raise UserError(problem, self._remedy(failure, with_picture), self._settings.url)

    def _fault(self, error: Exception) -> str:
        if isinstance(error, self._openai.APITimeoutError):
            return "the server did not answer in time"
        if isinstance(error, self._openai.APIConnectionError):
            return "the server cannot be reached"
        if isinstance(error, self._openai.APIStatusError):
            return f"the server answered {error.status_code}"
        return "the server's answer is no chat completion"

    def _detail(self, error: Exception) -> str:
        """Some servers repeat the key that they refuse."""
        body = getattr(error, "body", None)
        said = body.get("message", body) if isinstance(body, dict) else body
        text = str(said or error.__cause__ or first_line(error))
        text = text.replace(self._settings.key, "[the key]") if self._settings.key else text
        return "".join(filter(str.isprintable, " ".join(text.split())))[:200]

    def _remedy(self, error: Exception, with_picture: bool) -> str:
        status, again = getattr(error, "status_code", None), "The same command then goes on where it was."
        if isinstance(error, self._openai.APITimeoutError):
            return f"See that the server works, or allow it more seconds in {TIMEOUT}. {again}"
        if isinstance(error, self._openai.APIConnectionError):
            return f"Start the server, or correct the URL. {again}"
        if status in (401, 403):
            return f"{'Check the key in' if self._settings.key else 'Put its key into'} the environment variable {KEY}."
        if status in range(300, 400):
            return "Redirects are not followed. If you trust the new address, give that as the URL."
        if status == 429:
            return f"Wait, or raise your account's limit. {again}"
        if (names := self._model_names()) and self._name not in names:
            return f"Check the model's name, {self._name!r}. The server offers {', '.join(map(repr, names[:20]))}."
        if status in (None, 404, 405):
            return f"Check that the URL is the API's base, which ends in /v1, and that it offers {self._name!r}."
        return f"See the server's log{', and check that the model reads photos' if with_picture else ''}. {again}"

    def _model_names(self) -> list[str]:
        with suppress(self._openai.APIError, ValueError, AttributeError, TypeError):
            return [str(model.id) for model in self._client.with_options(max_retries=0, timeout=5).models.list().data]
        return []


def _content(question: Question) -> Any:
    if question.picture is None:
        return question.text
    return [
        {"type": "image_url", "image_url": {"url": _as_url(question.picture)}},
        {"type": "text", "text": question.text},
    ]


def _as_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _draft(completion: Any) -> Draft:
    """The client checks nothing of an answer's shape."""
    try:
        choice = completion.choices[0]
        text = choice.message.content or ""
        if isinstance(text, list):  # in parts, of which reasoning is another type
            text = "".join(part["text"] for part in text if part["type"] == "text")
        if choice.finish_reason == "content_filter" or choice.message.refusal:
            return Draft("", fault=REFUSED)
        return Draft("", fault=CUT_OFF) if choice.finish_reason in _UNFINISHED else Draft(text.strip())
    except (AttributeError, LookupError, TypeError):
        raise ValueError("it holds no message") from None
