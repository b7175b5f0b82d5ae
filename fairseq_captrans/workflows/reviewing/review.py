"""One speaker's file, photos and model, as the page sees and changes them. Any thread may call a `Review`."""

from __future__ import annotations

import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairseq_captrans.formats.authorship import ACCEPTED, CORRECTED
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.review_table import BY_A_PERSON, UNDECIDED, UNREVIEWED, Row
from fairseq_captrans.formats.toml_table import LANGUAGE_CODE
from fairseq_captrans.inference.loading import model_encoder
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.encoder_names import DEFAULT_ENCODER, resolve_encoder
from fairseq_captrans.workflows.learning.again import Again
from fairseq_captrans.workflows.reviewing.album import Album
from fairseq_captrans.workflows.reviewing.chooser import Chooser
from fairseq_captrans.workflows.reviewing.decisions import main_row, version_of
from fairseq_captrans.workflows.reviewing.models import Models
from fairseq_captrans.workflows.reviewing.queue import EARLIER, Queue
from fairseq_captrans.workflows.reviewing.retraining import Retraining
from fairseq_captrans.workflows.reviewing.sheet import Sheet
from fairseq_captrans.workflows.reviewing.suggester import Suggester

SECONDS_BETWEEN_LOOKS = 1  # at the file


@dataclass(frozen=True)
class Assignment:
    photos: Path
    file: Path
    language: str
    model: Path | None = None
    order: str = "teaching"  # or "random" or "name"
    encoder: str | None = None
    learn_options: Sequence[str] = ()


@dataclass(frozen=True)
class Card:
    """All that the page shows of a photo."""

    name: str
    state: str
    version: str  # of its rows, which a change must name
    caption: str  # a person's
    other_captions: list[str]  # people's, which the page does not edit
    suggestions: list[str]  # a machine's, the best first
    pivot: str
    confidence: float | None  # of the first suggestion
    thinking: bool  # the model has yet to caption it
    modified: int  # in milliseconds, so that a browser does not show a picture that has been replaced


class Conflict(Exception):
    """Somebody has decided on the photo since the page saw it."""


class Review(ExitStack):
    """Use it as a context manager."""

    def __init__(self, assignment: Assignment) -> None:
        super().__init__()
        _check(assignment)
        self.assignment, self.album = assignment, Album(assignment.photos)
        self.file_problem = ""
        self._lock = threading.RLock()
        with ExitStack() as stack:
            stack.enter_context(only_writer(assignment.file))
            self._sheet = Sheet(assignment.file, assignment.language, self.album)
            self.again = Again(assignment.file, assignment.photos, assignment.language, assignment.model)
            self._earlier = defaultdict[str, list[str]](list)
            for written, text in self.again.earlier_captions():
                if name := self.album.find(written):
                    self._earlier[name].append(text)
            self.models = Models(self.again, self.album, assignment.language)
            stack.callback(self.models.close)
            if not assignment.file.exists():
                self._sheet.rewrite()  # a folder that cannot be written to shows now, and not at the first caption
            self._queue = Queue(self.album, by_name=assignment.order == "name")
            if assignment.order == "teaching":
                stack.callback(Chooser(self._queue, self.album, self._encoder(), self._states).close)
            options = [f"--encoder={assignment.encoder}"] * bool(assignment.encoder) + [*assignment.learn_options]
            self.retraining = Retraining(self.again, options, self.models)
            stack.callback(self.retraining.close)
            stack.enter_context(_repeating(self._catch_up))
            self.push(stack.pop_all())

    @property
    def model(self) -> Path | None:
        return self.models.suggester.model if self.models.suggester else None

    @property
    def problem(self) -> str:
        return self.file_problem or (self.models.suggester.problem if self.models.suggester else "")

    @property
    def restored(self) -> int:
        return self._sheet.restored

    def counts(self) -> Counter[str]:
        return Counter(self._states().values())

    def next_cards(self, page: str) -> list[Card]:
        self._catch_up()
        with self._lock:
            return self.cards(self._queue.hand(page, self._states()))

    def cards(self, names: Sequence[str]) -> list[Card]:
        """The model is asked about them."""
        with self._lock:
            if self.models.suggester:
                self.models.suggester.ask(names)
            return list(map(self._card, names))

    def search(
        self, words: str, states: Sequence[str], start: int, count: int, *, least_sure_first: bool = False
    ) -> tuple[int, list[Card]]:
        """How many photos have all `words` in their name or text, and some of those. No `states` stands for all."""
        self._catch_up()
        wanted = _folded(words).split()
        with self._lock:
            names = [name for name, state in self._states().items() if not states or state in states]
            if wanted:
                names = [name for name in names if all(map(_folded(self._all_text(name)).__contains__, wanted))]
            if least_sure_first:
                names.sort(key=lambda name: 2 if (sure := self._confidence(name)) is None else sure)
            return len(names), list(map(self._card, names[start : start + count]))

    def change(self, name: str, version: str, decide: Callable[[list[Row]], list[Row]]) -> tuple[list[Row], Card]:
        """Returns the rows as they were. When it returns, the new ones are on the disk."""
        with self._lock:
            self._sheet.catch_up()
            before = self._sheet.rows(name)
            if (after := decide(before)) != before:  # or else it is so already, as when an answer got lost
                if version != version_of(before) and self._sheet.states[name] not in UNDECIDED:
                    raise Conflict
                self._sheet.save(name, after)
            return before, self._card(name)

    def began_from_machine(self, photos: Sequence[str]) -> int:
        """How many of them have a caption that is a machine's, accepted or corrected."""
        with self._lock:
            return sum(self._sheet.states.get(self.album.find(name) or "") in (ACCEPTED, CORRECTED) for name in photos)

    def train(self) -> None:
        with self._lock:
            self._sheet.catch_up()
            self._sheet.rewrite()  # which tells `learn` to leave the file where it is
        self.retraining.start(self.model)

    def _catch_up(self) -> None:
        with self._lock:
            try:
                self._sheet.catch_up()
                self.file_problem = ""
            except (UserError, OSError) as error:
                self.file_problem = str(error)

    def _states(self) -> dict[str, str]:
        with self._lock:
            states = self._sheet.states
            return states | {name: EARLIER for name in self._earlier if states[name] in UNDECIDED}

    def _card(self, name: str) -> Card:
        rows, state, model = self._sheet.rows(name), self._sheet.states[name], self.models.suggester
        thinking = model is not None and not model.problem and name not in model.captions  # before its answer is read
        peoples = [row.caption for row in rows if row.state in BY_A_PERSON]
        suggestions, pivot = self._suggestions(name, rows)
        modified = 0
        with suppress(OSError):
            modified = self.album.photo(name).path.stat().st_mtime_ns // 10**6
        return Card(
            name=name,
            state=EARLIER if state in UNDECIDED and name in self._earlier else state,
            version=version_of(rows),
            caption=peoples[0] if peoples else "",
            other_captions=[*peoples[1:], *self._earlier.get(name, ())],
            suggestions=list(dict.fromkeys(filter(None, suggestions))),
            pivot=pivot,
            confidence=self._confidence(name),
            thinking=thinking,
            modified=modified,
        )

    def _suggestions(self, name: str, rows: list[Row]) -> tuple[list[str], str]:
        """And the pivot."""
        in_file = [row.caption for row in rows if row.state == UNREVIEWED]
        in_file += [rows[main_row(rows)].suggestion] if rows else []
        if leading := self._leading_caption(name):
            return [*_candidates(leading), *in_file], leading.pivot or ""
        model, pivot = self.models.suggester, self._sheet.text(name, "pivot")
        if not model or not (found := model.captions.get(name)):
            return in_file, pivot
        if not self._writes_our_language(model):  # its caption is a hint, and must never be accepted
            return in_file, found.caption
        return [*in_file, *_candidates(found)], pivot

    def _writes_our_language(self, model: Suggester) -> bool:
        return base_language(model.language) == base_language(self.assignment.language)

    def _leading_caption(self, name: str) -> Caption | None:
        """The model's. But the file's own machine caption goes first, until there has been a training."""
        model = self.models.suggester
        if model and (found := model.captions.get(name)) and self._writes_our_language(model):
            return found if self.models.has_trained or self._sheet.states[name] != UNREVIEWED else None
        return None

    def _confidence(self, name: str) -> float | None:
        if leading := self._leading_caption(name):
            return leading.confidence
        if self._sheet.states[name] == UNREVIEWED:
            with suppress(ValueError):  # a spreadsheet may have saved it with a decimal comma
                if 0 <= (value := float(self._sheet.text(name, "confidence").replace(",", "."))) <= 1:
                    return value
        return None

    def _all_text(self, name: str) -> str:
        return " ".join([name, *self._sheet.captions(name), *self._earlier.get(name, ())])

    def _encoder(self) -> str:
        if self.assignment.encoder:
            return resolve_encoder(self.assignment.encoder)
        with suppress(UserError):
            if self.model:
                return model_encoder(self.model)
        return DEFAULT_ENCODER


def _check(assignment: Assignment) -> None:
    if not LANGUAGE_CODE.fullmatch(assignment.language):
        remedy = "Give --lang a code such as zh or pt-BR."
        raise UserError(f"{assignment.language!r} is not the code of a language", remedy)
    if assignment.file.suffix.lower() != ".csv":
        remedy = "Let the name end in .csv. Save a workbook as CSV UTF-8 first."
        raise UserError("the work of a review is kept in a CSV file", remedy, assignment.file)
    if assignment.encoder:
        resolve_encoder(assignment.encoder)


def _candidates(caption: Caption) -> list[str]:
    return [caption.caption, *(candidate.caption for candidate in caption.n_best)]


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


@contextmanager
def _repeating(job: Callable[[], None]) -> Iterator[None]:
    def repeat() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            job()
        job()

    done, thread = threading.Event(), threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
