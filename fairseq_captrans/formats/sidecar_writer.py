"""Writing captions into sidecars, without destroying anyone's work."""

from __future__ import annotations

import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.formats.authorship import HOW_TO_VOUCH, checksum
from fairseq_captrans.formats.captions import names_its_photos, read_captions
from fairseq_captrans.formats.photo_texts import PhotoText, as_one_line, is_decoded
from fairseq_captrans.formats.sidecars import MARKS_FILE, Sidecars
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.formats.xmp import Xmp
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing
from fairseq_captrans.support.progress import Progress, say
from fairseq_captrans.vision.names import without_box
from fairseq_captrans.vision.photo_index import PhotoIndex
from fairseq_captrans.vision.photos import find_photos, no_photos

WRITTEN, UNCHANGED, KEPT = "written", "unchanged", "kept"


class SidecarWriter:
    def __init__(self, language: str, kind: str, naming: str | None = None, *, overwrite: bool = False) -> None:
        self.language = language.replace("_", "-")
        self._kind, self._naming, self._overwrite = kind, naming, overwrite
        self._sidecars, self._outcomes = Sidecars(language), Counter[str]()
        self._wrote_machine_text = False

    def write(self, photo: Path, captions: Sequence[str], *, by_machine: bool) -> None:
        """A text file takes every caption, and XMP the last."""
        texts = [PhotoText(line, self.language, by_machine) for line in map(as_one_line, captions) if line]
        if texts:
            try:
                self._sidecars.look_again(photo)
                path = self._sidecars.place(photo, self._kind, self._naming)
                content = self._txt(photo, path, texts) if self._kind == "txt" else self._xmp(photo, path, texts[-1])
                self._outcomes[self._save(path, content) if isinstance(content, bytes) else content] += 1
            except OSError as error:
                remedy = "Check the folder's permissions and the free space."
                raise UserError(f"cannot write its sidecar ({error.strerror})", remedy, photo) from error

    def tell(self) -> None:
        written, unchanged, kept = (self._outcomes[outcome] for outcome in (WRITTEN, UNCHANGED, KEPT))
        say(f"Sidecars: {written:,} written" + f", {unchanged:,} had the caption already" * bool(unchanged) + ".")
        if kept:
            say(f"{kept:,} photos keep the caption that a person gave them. --overwrite would replace it.")
        if self._wrote_machine_text:
            say(
                f"warning: only the hidden file {MARKS_FILE} beside these text files says that a machine wrote them. "
                "If you rename them, or copy them without it, they will count as a person's."
            )

    def _txt(self, photo: Path, path: Path, texts: list[PhotoText]) -> bytes | str:
        """The new content, or why there is none."""
        peoples = [line for line in self._sidecars.lines(photo) if not line.by_machine]
        if peoples and not self._overwrite and not _repeats(texts, peoples):
            return KEPT
        self._sidecars.note_marks(path, [text.mark for text in texts])  # first, so that a kill leaves no text unmarked
        self._wrote_machine_text |= texts[0].by_machine
        return "".join(f"{text.text}\n" for text in texts).encode()

    def _xmp(self, photo: Path, path: Path, text: PhotoText) -> bytes | str:
        """The new content, or why there is none."""
        metadata = self._sidecars.metadata(photo)
        if not self._overwrite:
            # Text of no known language stays beside the new one, unless it cannot even be decoded.
            peoples = [old for old in metadata.texts() if not old.by_machine and old.may_be_in(self.language)]
            peoples = [old for old in peoples if old.language or not is_decoded(old.text)]
            if peoples and not _repeats([text], peoples[:1]):
                return KEPT
            if not _repeats([text] * len(peoples), peoples):  # writing it again would replace their other text
                return UNCHANGED
        sidecar = Xmp.read(path) if path.exists() else Xmp(b"", path)
        metadata.write(sidecar, text, overwrite=self._overwrite)
        return sidecar.as_bytes()

    def _save(self, path: Path, content: bytes) -> str:
        if path.exists() and path.read_bytes() == content:  # a new date would make photo managers read it again
            return UNCHANGED
        with replacing(path.resolve()) as scratch:
            scratch.write_bytes(content)
            if path.exists():
                shutil.copymode(path, scratch)
        self._sidecars.note_written(path)
        return WRITTEN


def _repeats(new: list[PhotoText], peoples: list[PhotoText]) -> bool:
    """Whether nothing of a person's would be lost: neither a text, nor that it is a person's."""
    return {checksum(old.text) for old in peoples} <= {checksum(text.text) for text in new if not text.by_machine}


def send_peoples_captions(file: SourceFile, folder: Path, writer: SidecarWriter) -> list[UserError]:
    """The rows of `file` that a person wrote, corrected or accepted. Returns what failed; the rest are done."""
    captions = _peoples_captions(file, writer.language)
    photos = list(find_photos([folder]))
    if not photos:
        raise no_photos([folder])
    index, failures = PhotoIndex([photo.name for photo in photos]), []
    by_photo = defaultdict[Path, list[str]](list)
    for name, text, line in captions:
        try:
            if (place := index.find(name)) is None:
                raise UserError(f"{folder} has no photo {name!r}{index.why_not(name)}", "Check the name.")
            by_photo[photos[place].path].append(text)
        except UserError as error:
            failures.append(file.error(error.problem, "Write the photo's path as it is below that folder.", line))
    with Progress("writing sidecars", len(by_photo), "photos") as progress:
        for photo, texts in by_photo.items():
            try:
                writer.write(photo, list(dict.fromkeys(reversed(texts)))[::-1], by_machine=False)
            except UserError as error:
                failures.append(error)
            progress.advance()
    return failures


def _peoples_captions(file: SourceFile, language: str) -> list[tuple[str, str, int | None]]:
    if not names_its_photos(file):
        raise file.error("this file does not name its photos", "Give a table with a photo and a caption in each row.")
    rows = [row for row in read_captions(file, language) if row.text.strip()]
    peoples = [row for row in rows if not row.by_machine]
    whole = [(row.photo, row.text, row.line) for row in peoples if without_box(row.photo)[1] is None]
    if not whole:
        raise file.error("no row has a person's caption of a whole photo", HOW_TO_VOUCH)
    if len(peoples) < len(rows):
        say(f"{len(rows) - len(peoples):,} rows are still a machine's, and are left out.")
    if len(whole) < len(peoples):
        say(f"{len(peoples) - len(whole):,} rows describe only a part of a photo, and are left out.")
    return whole
