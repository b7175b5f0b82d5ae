"""The page of a bundle or an ONNX folder that tells its receiver what the model is, how good, and where it fails."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import jinja2
import yaml

from fairseq_captrans.evaluation.comparison_formats import as_markdown_text
from fairseq_captrans.evaluation.held_out import Evaluation
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.stored.teachers import has_unnamed_teacher, read_teachers
from fairseq_captrans.support.release import release
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.encoder_names import is_imported, source_of

_METRICS = ("CIDEr", "BLEU-4", "METEOR", "ROUGE-L")
_TABLES = {
    "triplets": "photos described in both languages",
    "target_captions": "captions in the target language",
    "pivot_captions": "captions in the pivot language",
    "translated_captions": "machine-translated captions in the target language",
    "translations": "pairs of sentences",
    "texts": "sentences in the target language",
}
_DEEDS = {
    "describer": "written by",
    "translator": "translated by",
    "text tower": "matched with photos by the text tower of",
    "neighbours": "borrowed from similar photos, as found by",
}


def model_card(
    trained: TrainedModel,
    origins: list[dict[str, Any]],
    evaluations: dict[str, Evaluation],
    *,
    onnx: bool = False,
) -> str:
    """It holds counts and scores, and no caption, photo name or path."""
    manifest, cfg = trained.text.manifest, trained.model.cfg
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: as_markdown_text(str(value)),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    bases = {label: result.basis for label, result in evaluations.items()}
    labels = sorted(bases, key=lambda label: (bool(bases[label].chose), bases[label].split == "valid"))
    languages, pooled = [trained.language] if onnx else trained.languages, manifest.pooled()
    return front_matter(*languages, onnx=onnx) + environment.get_template("model_card.md.j2").render(
        onnx=onnx,
        languages=languages,
        manifest=manifest,
        rows={kind: pooled.rows(table) for table, kind in _TABLES.items() if pooled.rows(table)},
        teachers=read_teachers(trained.text.path),
        deeds=_DEEDS,
        unnamed_teacher=has_unnamed_teacher(trained.text.path, trained.data),
        words=len(trained.text.dictionaries[trained.role]),
        origins=[origin for origin in origins if origin["record"]],
        cfg=cfg,
        members=len(trained.model.systems),
        parameters=sum(parameter.numel() for parameter in trained.model.parameters()),
        source=source_of(cfg.feature_encoder),
        imported=is_imported(cfg.feature_encoder),
        metrics=_METRICS,
        figure=lambda value: "-" if value is None else f"{value:.1f}",
        evaluations=[evaluations[label] for label in labels],
        labels=labels,
        release=release(),
    )


def front_matter(*languages: str, onnx: bool = False) -> str:
    """The metadata that the Hugging Face Hub reads. It refuses a `language` that is not a bare ISO 639 code."""
    metadata: dict[str, Any] = {}
    for language in languages:
        base = base_language(language)
        if re.fullmatch(r"(?!q[a-t].)[a-z]{2,3}", base):  # qaa to qtz are for private use
            metadata.setdefault("language", []).append(base)
            if subtags := language[len(base) :].replace("_", "-"):
                metadata.setdefault("language_bcp47", []).append(base + subtags)
    metadata |= {
        "pipeline_tag": "image-to-text",
        "library_name": "onnx" if onnx else "fairseq-captrans",
        "tags": ["image-captioning", "fairseq"],
    }
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n"
