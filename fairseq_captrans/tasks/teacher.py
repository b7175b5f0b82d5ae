"""`--teacher-checkpoint`: a translator's version of every pivot caption, made once and kept in the cache."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
import torch
from fairseq.data.indexed_dataset import MMapIndexedDatasetBuilder

from fairseq_captrans.data.examples import TextColumn, pad
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.training import Taught
from fairseq_captrans.decoding.beam import Hypothesis
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.models.checkpoints import adopt_shape, load_part, read_part
from fairseq_captrans.models.targets import choose_target
from fairseq_captrans.models.translator import AttentionTranslator, TranslatorConfig
from fairseq_captrans.stored.events import record
from fairseq_captrans.stored.manifest import CAPTIONS_OF
from fairseq_captrans.support.files import cache_folder, file_digest, make_folder_once
from fairseq_captrans.support.hardware import autocast, resolve_precision
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.release import release

logger = logging.getLogger(__name__)

BATCH_SIZE = 128
CAPTIONS_A_LOG_LINE = 80 * BATCH_SIZE
TEXT, SCORES = "text", "scores.npy"


def taught_by(teacher: Path, data: DataFolder, device: torch.device, precision: str) -> Taught:
    translator = _load(teacher, data).to(device)
    precision = translator.own_precision(precision)
    inputs = file_digest(teacher)[:16], data.manifest.fingerprint[:16], resolve_precision(device, precision), release()
    folder = cache_folder() / "taught-captions" / "-".join([*inputs, data.manifest.target])
    with autocast(device, precision):  # one rank translates, and the others wait
        make_folder_once(folder, lambda scratch: _write(_translate(translator, data, device), scratch))
    return Taught(TextColumn(folder / TEXT, 0, data.manifest.rows(CAPTIONS_OF["pivot"])), np.load(folder / SCORES))


def _load(path: Path, data: DataFolder) -> AttentionTranslator:
    checkpoint, cfg = read_part(path, "translator", flag="teacher"), TranslatorConfig()
    adopt_shape(cfg, "translator", checkpoint)
    for name in (
        "ban_repeats",
        "ban_unfinished",
        "length_penalty",
        "non_final_target_words",
        "target_letters",
    ):  # its search
        setattr(cfg, name, checkpoint.cfg["model"].get(name, getattr(cfg, name)))
    with torch.random.fork_rng(devices=[]):  # the student's first weights must not depend on this
        translator = AttentionTranslator(cfg, data.dictionaries["pivot"], data.dictionaries["target"])
    load_part(translator, "translator", checkpoint, data)
    choose_target(translator, data)
    translator.freeze()
    return translator


def _translate(translator: AttentionTranslator, data: DataFolder, device: torch.device) -> list[Hypothesis]:
    captions = data.text(data.manifest.tables[CAPTIONS_OF["pivot"]], "pivot")
    best: dict[int, Hypothesis] = {}
    for rows in chunks(captions.sizes.argsort(kind="stable").tolist(), BATCH_SIZE):
        source, lengths = (tensor.to(device) for tensor in pad([captions[row] for row in rows]))
        if len(best) % CAPTIONS_A_LOG_LINE == 0:
            logger.info("the teacher has translated %s of %s captions", f"{len(best):,}", f"{len(captions):,}")
        found = translator.decode(source, lengths, Search(max_length=data.manifest.translation_limit(source.size(1))))
        best.update((row, decoded.hypotheses[0]) for row, decoded in zip(rows, found, strict=True))
        record({"event": "work", "what": "translating", "done": len(best), "total": len(captions), "unit": "captions"})
    return [best[row] for row in range(len(captions))]


def _write(translations: list[Hypothesis], folder: Path) -> None:
    builder = MMapIndexedDatasetBuilder(f"{folder / TEXT}.bin", np.int32)
    for translation in translations:
        builder.add_item(torch.tensor(translation.tokens))
    builder.finalize(f"{folder / TEXT}.idx")
    np.save(folder / SCORES, np.array([translation.score for translation in translations], dtype=np.float32))
