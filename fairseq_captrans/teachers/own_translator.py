"""The translator inside one of our own runs or bundles, as a teacher."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fairseq_captrans.data.streams import PIVOT_TO_TARGET
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import System, as_batch, best_outputs
from fairseq_captrans.inference.loading import load_model, model_digest
from fairseq_captrans.stored.bundle import is_bundle
from fairseq_captrans.stored.onnx_folder import is_onnx_folder
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import resolve_precision
from fairseq_captrans.support.release import release
from fairseq_captrans.teachers.hub_translator import LONGEST_SOURCE, TOO_LONG
from fairseq_captrans.teachers.model_languages import find_code
from fairseq_captrans.teachers.protocols import Credit, Draft


def is_own_model(folder: Path) -> bool:
    is_exported = is_bundle(folder) or is_onnx_folder(folder)
    return is_exported or (folder / BEST_CHECKPOINT).is_file() or read_run_record(folder) is not None


class OwnTranslator:
    """It searches with the model's own bans and length penalty. The translators of an ensemble decode together."""

    def __init__(self, folder: Path, languages: Sequence[str], *, beam_size: int) -> None:
        self._trained, self._beam_size = load_model(folder, preferred=languages[1], or_translator=True), beam_size
        model, manifest = self._trained.model, self._trained.text.manifest
        only_translates = model.stream(model.cfg) == PIVOT_TO_TARGET
        systems = [system for system in model.systems if only_translates or (system.captioner and not system.sees_both)]
        if not systems:
            remedy = "Give a model that was trained with --method pipeline or joint, or a pretrained translator."
            raise UserError("this model holds no translator", remedy, folder)
        if not (find_code(languages[0], [manifest.pivot]) and find_code(languages[1], [manifest.target])):
            targets = " and ".join(map(repr, manifest.targets))
            problem = "this model translates {!r} to {}, not {!r} to {!r}".format(manifest.pivot, targets, *languages)
            raise UserError(problem, "Choose another.", folder)
        self._translators = [System(system.writer, vocabulary=system.vocabulary) for system in systems]
        precision = resolve_precision(self._trained.device)
        self.identity = json.dumps([model_digest(folder), manifest.target, beam_size, precision, release()])
        self.credit = Credit(folder.resolve().name)

    def translate(self, sentences: Sequence[str]) -> list[Draft]:
        from fairseq_captrans.tasks.interactive import LineReader

        text, device = self._trained.text, self._trained.device
        sources = [source.tolist() for source in LineReader(text).read(sentences, PIVOT_TO_TARGET)]
        if not (usable := [source for source in sources if len(source) <= LONGEST_SOURCE]):
            return [TOO_LONG] * len(sources)
        tokens, lengths = as_batch(usable, device)
        limit = text.manifest.translation_limit(tokens.size(1))
        search = self._trained.model.own_search(Search(beam_size=self._beam_size, max_length=limit))
        with self._trained.model.autocast("auto"):
            found = best_outputs(self._translators, tokens, lengths, (), search)
        drafts = (
            Draft(text.ids_to_caption(best.tokens, "target"), fmean(best.token_scores))
            if len(best.tokens) <= limit
            else Draft("", fault="the translation did not end")
            for best, *_ in found
        )
        return [next(drafts) if len(source) <= LONGEST_SOURCE else TOO_LONG for source in sources]
