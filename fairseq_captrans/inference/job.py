"""Captioning many photos: onto a stream, or into a file by way of a journal, so that the job goes on after a stop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from fairseq_captrans.decoding.options import Search
from fairseq_captrans.formats.output import WITH_CONFIDENCE, as_field, check_names, write_captions
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.sidecar_writer import SidecarWriter
from fairseq_captrans.formats.sidecars import Sidecars
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.journal import open_journal
from fairseq_captrans.inference.loading import model_digest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import Progress, say
from fairseq_captrans.support.results_file import check_replaceable, remove_if_ours, results_file


class CaptionJob:
    def __init__(
        self,
        model: Path,
        photos: list[Path],
        format: str,
        search: Search,
        *,
        skip_captioned: bool = False,
        min_confidence: float = 0.0,
        precision: str = "auto",
    ) -> None:
        check_names(list(map(str, photos)), format)
        self._model, self._photos, self._format, self._search = model, photos, format, search
        self._needs_confidence = format in WITH_CONFIDENCE or min_confidence > 0
        self._captioner = Captioner.load(
            model, language=search.language, text_tower=self._needs_confidence, cache=True, precision=precision
        )
        self._precision = precision
        self._skip_captioned, self._min_confidence = skip_captioned, min_confidence
        self._writer: SidecarWriter | None = None
        self.failures: dict[Path, UserError] = {}

    def add_sidecars(self, kind: str, naming: str | None, *, overwrite: bool) -> None:
        """Each caption will also go beside its photo, as soon as it is made."""
        self._writer = SidecarWriter(self._captioner.language, kind, naming, overwrite=overwrite)

    def onto_stream(self, stream: Path | None) -> None:
        with results_file(stream, overwrite=False) as file:
            write_captions(self._sure_ones(self._captions(self._photos)), self._format, file)

    def into_file(self, output: Path, *, overwrite: bool) -> None:
        journal_file, failures_file = (output.with_name(f"{output.name}.{end}") for end in ("partial", "failures.txt"))
        check_replaceable(output, overwrite=overwrite)
        job = f"{model_digest(self._model)[:16]} {self._search.key}" + " with confidence" * self._needs_confidence
        job += f" in {self._precision}" * (self._precision != "auto")
        with open_journal(journal_file, job) as journal:
            done = {photo: caption for photo in self._photos if (caption := journal.get(photo))}
            if done:
                say(f"{len(done):,} photos were captioned earlier")
            for photo, caption in done.items():
                self._write_sidecar(photo, caption)
            for photo, caption in self._captions([photo for photo in dict.fromkeys(self._photos) if photo not in done]):
                journal.add(photo, caption)
                done[photo] = caption
            # With no caption at all, the photos' disk may be gone, and earlier results are all that is left of them.
            # Where captioned photos are skipped, a repeated job meets only the unsure ones, which give no row either.
            has_news = any(map(self._is_sure, done.values())) if self._skip_captioned else bool(done)
            if has_news or not (self.failures or output.exists()):
                self._write(done, output, overwrite)
            else:
                self._tell_of_unsure(len(done))
            if self.failures:
                self._list_failures(failures_file, overwrite)
            else:
                remove_if_ours(failures_file)
                journal_file.unlink()

    def _captions(self, photos: list[Path]) -> Iterator[tuple[Path, Caption]]:
        if self._skip_captioned:
            photos = self._without_a_caption(photos)
        with Progress("captioning", len(photos), "photos") as progress:
            for photo, outcome in self._captioner.stream(photos, search=self._search) if photos else ():
                progress.advance()
                if isinstance(outcome, UserError):
                    self._fail(photo, outcome)
                else:
                    yield photo, outcome  # to the journal first, or a stop could leave it skipped and in no file
                    self._write_sidecar(photo, outcome)
        if self._writer:
            self._writer.tell()

    def _is_sure(self, caption: Caption) -> bool:
        return (caption.confidence or 0.0) >= self._min_confidence

    def _sure_ones(self, captions: Iterable[tuple[Path, Caption]]) -> Iterator[tuple[str, Caption]]:
        unsure = 0
        for photo, caption in captions:
            if self._is_sure(caption):
                yield str(photo), caption
            else:
                unsure += 1
        self._tell_of_unsure(unsure)

    def _tell_of_unsure(self, count: int) -> None:
        if count:
            say(f"{count:,} photos have a confidence below {self._min_confidence:g}, and are left for review.")
            say("To write their captions in a browser: captrans review PHOTO_DIR -o FILE.csv --lang CODE")

    def _without_a_caption(self, photos: list[Path]) -> list[Path]:
        sidecars, wanted, captioned = Sidecars(self._captioner.language), [], 0
        with Progress("looking for captions", len(photos), "photos") as progress:
            for photo in photos:
                try:
                    if sidecars.captions(photo):
                        captioned += 1
                    else:
                        wanted.append(photo)
                except UserError as error:
                    self._fail(photo, error)
                except OSError as error:
                    self._fail(photo, UserError(str(error.strerror), "Check its permissions.", error.filename))
                progress.advance()
        say(f"{captioned:,} photos have a caption already, and are left out")
        return wanted

    def _write_sidecar(self, photo: Path, caption: Caption) -> None:
        try:
            if self._writer and self._is_sure(caption):
                self._writer.write(photo, [caption.caption], by_machine=True)
        except UserError as error:
            self._fail(photo, error)

    def _fail(self, photo: Path, error: UserError) -> None:
        self.failures[photo] = error.with_traceback(None)
        say(f"error: {error}")

    def _write(self, done: dict[Path, Caption], output: Path, overwrite: bool) -> None:
        with results_file(output, overwrite=overwrite) as file:
            file.write("\ufeff" * (self._format == "csv"))  # or Excel would not take it for UTF-8
            captions = ((photo, done[photo]) for photo in self._photos if photo in done)
            write_captions(self._sure_ones(captions), self._format, file)

    def _list_failures(self, path: Path, overwrite: bool) -> None:
        with results_file(path, overwrite=overwrite) as file:
            for photo, error in self.failures.items():
                file.write(f"{as_field(str(photo))}\t{as_field(error.problem)}\n")
        say(f"{len(self.failures):,} failed: see {path}. The same command tries only those again.")
