"""What a `DATA` folder holds, and under which names. `docs/formats.md` describes the files."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fairseq_captrans.stored.damage import damaged, remedy_in
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import read_json, read_record_as, write_record
from fairseq_captrans.text.adopted import Tokenization, sentence_of
from fairseq_captrans.text.words import TextMode

FILE_NAME = "manifest.json"
FORMAT = "captrans-data"
VERSION, VERSION_WITH_ONE_TARGET = 2, 1
PHOTO_FOLDERS = "photo_folders.json"
TEACHERS, DRAFTS, TEACHERS_ON_VALID = "teachers.json", "drafts.jsonl", "valid.teachers.json"

CAPTIONS_OF = {"pivot": "pivot_captions", "target": "target_captions"}
TRANSLATED_CAPTIONS = "translated_captions"  # by a machine, into the target
CAPTION_TABLES = ("triplets", *CAPTIONS_OF.values(), TRANSLATED_CAPTIONS)
TRAINING_TABLES = (*CAPTION_TABLES, "translations", "texts")
# What the parts validate on when [valid] has no pivot text.
VALID_CAPTIONS, VALID_TRANSLATIONS = "valid_captions", "valid_translations"


@dataclass(frozen=True)
class DataTable:
    """Aligned rows: a sentence in each of `languages`, and perhaps a photo."""

    name: str
    prefix: str  # of its text files, which the triplets and the translations share
    first_row: int  # in those files
    rows: int
    languages: list[str]
    owner: str = ""  # its target, unless that is the corpus's first

    @property
    def stem(self) -> str:
        return f"{self.name}.{self.owner}" if self.owner else self.name

    def text_prefix(self, language: str) -> str:
        return f"{self.prefix}.{language}"

    @property
    def photos_file(self) -> str:
        return f"{self.stem}.photos.npy"

    @property
    def likeness_file(self) -> str:
        return f"{self.stem}.likeness.npy"

    @property
    def references_file(self) -> str:
        return f"{self.stem}.references.json"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Of several targets, `target` and `tables` are one's. `for_target` shows the same folder as another's."""

    pivot: str
    target: str
    text: TextMode
    letters: dict[str, str] = field(default_factory=dict)  # signs that are letters, for the languages that have any
    adopted: dict[str, Tokenization] = field(default_factory=dict)  # for languages that have another tool's tokens
    encoder: str
    feature_width: int
    stores: list[str]
    longest_caption: int  # in tokens; a pivot caption also counts as long as its translation would be
    length_ratio: float = 1.0  # target tokens for each pivot token, in the sentence pairs
    tables: dict[str, DataTable]
    other_targets: dict[str, dict[str, DataTable]] = field(default_factory=dict)  # the tables of each
    fingerprint: str  # of all the content
    files: list[str]

    @property
    def targets(self) -> list[str]:
        return [self.target, *self.other_targets]

    def for_target(self, code: str) -> Manifest:
        others = {self.target: self.tables, **self.other_targets}
        tables = others.pop(code)
        return replace(self, target=code, tables=tables, other_targets=others)

    def each_target(self) -> list[Manifest]:
        return list(map(self.for_target, self.targets))

    def all_tables(self) -> list[DataTable]:
        """Of every target."""
        return [table for own in self.each_target() for table in own.tables.values()]

    def pooled(self) -> Manifest:
        """For counting, and not for reading: as if all the targets were one."""
        tables = dict(self.tables)
        for table in (table for own in self.other_targets.values() for table in own.values()):
            if (so_far := tables.setdefault(table.name, table)) != table:  # all have the same pivot captions
                languages = list(dict.fromkeys(so_far.languages + table.languages))
                tables[table.name] = replace(so_far, rows=so_far.rows + table.rows, languages=languages)
        return replace(self, tables=tables, other_targets={})

    def rows(self, table: str) -> int:
        return self.tables[table].rows if table in self.tables else 0

    def held_out_sets(self) -> list[str]:
        """What `--split` takes: "valid" and the test sets, in the order of `corpus.toml`."""
        return [name for name in self.tables if name not in (*TRAINING_TABLES, VALID_CAPTIONS, VALID_TRANSLATIONS)]

    def language(self, role: str) -> str:
        return {"pivot": self.pivot, "target": self.target}[role]

    def letters_of(self, role: str) -> str:
        return self.letters.get(self.language(role), "")

    def tokens_to_text(self, tokens: list[str], role: str) -> str:
        return sentence_of(tokens, self.language(role), self.adopted.get(self.language(role)))

    def translation_limit(self, source_tokens: int) -> int:
        """The most tokens that a teacher may write: well over what so many pivot tokens usually become."""
        return 2 * round(source_tokens * max(1.0, self.length_ratio)) + 10

    def text_files(self) -> list[str]:
        """What runs and bundles copy: the files that turn text into ids and back, the credits, then the manifest."""
        names = [name(code) for code in (self.pivot, *self.targets) for name in (dictionary_file, codes_file)]
        return [*(name for name in (*names, TEACHERS) if name in self.files), FILE_NAME]

    def write(self, folder: Path) -> None:
        version = VERSION if self.other_targets else VERSION_WITH_ONE_TARGET
        write_record(folder / FILE_NAME, FORMAT, version, asdict(self))


def header(name: str) -> str:
    """How `corpus.toml` begins the held-out set of this name."""
    return f"[{name}]" if name in ("valid", "test") else f"[test.{name}]"


def dictionary_file(language: str) -> str:
    return f"dict.{language}.txt"


def end_token(target: str) -> str:
    """Where one model writes several targets, each begins and ends its sentences with a token of its own."""
    return f"<2{target}>"


def codes_file(language: str) -> str:
    return f"bpe.{language}.codes"


def read_manifest(folder: Path, target: str | None = None) -> Manifest:
    """As `target` sees it, in whichever case that code is spelt; by default the first."""
    if not (folder / FILE_NAME).is_file():
        raise UserError("this is not prepared data", "Make it with `captrans prepare corpus.toml -o DATA`.", folder)
    manifest = read_record_as(Manifest, folder / FILE_NAME, FORMAT, VERSION, remedy_in(folder))
    prefixes = [name for table in manifest.all_tables() for name in (table.stem, table.prefix)]
    if any(Path(name).name != name for name in [*manifest.files, *manifest.stores, *prefixes]):
        raise damaged(folder / FILE_NAME, "it names a file outside its folder")
    return manifest.for_target(chosen_language(target, manifest.targets, folder))


def chosen_language(asked: str | None, languages: list[str], folder: Path) -> str:
    for code in languages:
        if not asked or asked.lower() == code.lower():
            return code
    raise UserError(f"there is no target {asked!r} here", f"Ask for {' or '.join(map(repr, languages))}.", folder)


def read_references(folder: Path, table: DataTable) -> dict[str, Any]:
    """Of a held-out table: "photos", the names, and "references", every row's sentences as written, by language."""
    path = folder / table.references_file
    content = read_json(path, "Correct it, or prepare the data again.")
    with suppress(KeyError, TypeError):
        if "photos" in content and all(len(content["references"][code]) == table.rows for code in table.languages):
            return content
    raise damaged(path, f"it does not have the references of {table.rows:,} rows")
