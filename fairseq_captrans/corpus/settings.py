"""The keys of `corpus.toml`, and the values that they take. `docs/data.md` says what each means."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from fairseq_captrans.formats.encodings import is_encoding
from fairseq_captrans.formats.toml_table import LANGUAGE_CODE, Count, Keys, OptionalText, Paths, Texts, as_list
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.letters import signs_of
from fairseq_captrans.text.words import TextMode
from fairseq_captrans.vision.encoder_names import resolve_encoder


def _known_encoding(name: str) -> str:
    if not is_encoding(name):
        raise ValueError(f"unknown encoding {name!r}", 'Give a name such as "cp1252" or "gb18030".')
    return name


def spelt_as(code: str, spellings: Iterable[str]) -> str:
    """The one of `spellings` that is this language code in any case, or else the code."""
    return next((other for other in spellings if other.lower() == code.lower()), code)


Encoding = Annotated[OptionalText, AfterValidator(_known_encoding)]
Language = Annotated[
    str, Field(pattern=f"^{LANGUAGE_CODE.pattern}$", description='Give a code such as "de" or "pt-BR".')
]
CountFromZero = Annotated[int, Field(ge=0, description="Give a whole number, 0 or more, unquoted.")]
Switch = Annotated[bool, Field(description="Give true or false, unquoted.")]
_BY_LANGUAGE = "Give a whole number, {} or more, unquoted; or one for each language, as in {{ en = 2, de = 1 }}."
BOTH_LANGUAGES = "*"
_FOR_OTHER_LANGUAGES = {"min_count": 1, "bpe": 0}


class Settings(Keys):
    """The keys above the first section."""

    pivot: Language
    targets: Annotated[list[Language], BeforeValidator(as_list)] = Field(
        alias="target", min_length=1, description='Give a code such as "de" or "pt-BR", or a list of such codes.'
    )
    photos: Paths = Field(default_factory=list)
    features: Paths = Field(default_factory=list)
    encoder: OptionalText = None
    missing_photos: Literal["refuse", "drop"] = "refuse"
    text: TextMode = "natural"
    letters: dict[str, Annotated[str, AfterValidator(signs_of)]] = Field(
        {}, description="""Give the target's signs in quotes, as in "+'"; or each language's, as in { gn = "'" }."""
    )
    vocabulary: Literal["captions", "all"] = "captions"
    extra_words: CountFromZero = 0
    min_count: dict[str, Count] = Field({}, validate_default=True, description=_BY_LANGUAGE.format(1))
    bpe: dict[str, CountFromZero] = Field({}, validate_default=True, description=_BY_LANGUAGE.format(0))  # merges
    min_pair_words: Count = 1
    max_words: Count = 50
    filter_pairs: Switch = True
    encoding: Encoding = None

    @field_validator("targets")
    @classmethod
    def _all_different(cls, targets: list[str], info: ValidationInfo) -> list[str]:
        codes = [target.lower() for target in targets]
        if info.data.get("pivot", "").lower() in codes:
            raise ValueError("the pivot and the target are the same language", "Give two different codes.")
        if len(set(codes)) < len(codes):
            raise ValueError("a target is named twice", "Name each once.")
        return targets

    @field_validator("encoder")
    @classmethod
    def _as_stored(cls, name: str, info: ValidationInfo) -> str:
        try:
            return resolve_encoder(name, Path(info.context or ""))
        except UserError as error:
            raise ValueError(error.problem, error.remedy) from error

    @field_validator(*_FOR_OTHER_LANGUAGES, mode="before")
    @classmethod
    def _for_each_language(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        default = dict.fromkeys(_languages(info), _FOR_OTHER_LANGUAGES[str(info.field_name)])
        return default | _by_language(given, info) if isinstance(given, dict) else dict.fromkeys(default, given)

    @field_validator("letters", mode="before")
    @classmethod
    def _of_the_target_unless_named(cls, given: Any, info: ValidationInfo) -> dict[str, Any]:
        return _by_language(given, info) if isinstance(given, dict) else dict.fromkeys(_languages(info)[1:], given)


TOP_KEYS = [field.alias or name for name, field in Settings.model_fields.items()]


def _languages(info: ValidationInfo) -> list[str]:
    """The pivot first. A code that was refused is left out."""
    return [code for code in (info.data.get("pivot"), *info.data.get("targets", ())) if code]


def _by_language(given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    languages = _languages(info)
    given = {spelt_as(code, languages): value for code, value in given.items()}
    if not set(given) <= set(languages):
        raise ValueError(f"{info.field_name} names another language", f"Its keys are: {', '.join(languages)}.")
    return given


class Teachers(Keys):
    """`[teachers]`. A key that is not given is None."""

    describer: OptionalText = None
    translator: OptionalText = None
    url: OptionalText = None
    tune: bool | None = Field(None, description="Give true or false, unquoted.")
    describe_in: Literal["pivot", "target"] | None = None
    most_photos: Count | None = Field(None, description="Give a whole number, 1 or more, unquoted.")


class ReadingKeys(Keys):
    """What any section may say of its files. It also has a key for each of its languages."""

    encoding: Encoding = None
    columns: dict[str, Annotated[list[str | Count], BeforeValidator(as_list)]] = Field(
        {}, description="For image, or for a language, give a header or a number from 1: columns = { image = 1 }."
    )
    sheet: OptionalText = None
    split: Texts = Field(default_factory=list)


class PhotoKeys(ReadingKeys):
    images: Paths = Field(default_factory=list)
    folder: OptionalText = None


class PairKeys(ReadingKeys):
    data_bin: Paths = Field(default_factory=list)

    @field_validator("data_bin")
    @classmethod
    def _folders(cls, paths: list[Path]) -> list[Path]:
        if file := next((path for path in paths if not path.is_dir()), None):
            raise ValueError(f"{file} is not a folder", "Give the folder that holds the train.* files.")
        return paths


class TranslationKeys(PairKeys):
    adopt_dictionaries: Switch = False
    bpe_codes: dict[str, Paths] = Field(
        {}, description='Give a file in quotes; or one for each language, as in { en = "codes.en", de = "codes.de" }.'
    )

    @field_validator("bpe_codes", mode="before")
    @classmethod
    def _of_both_unless_named(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {BOTH_LANGUAGES: given}
