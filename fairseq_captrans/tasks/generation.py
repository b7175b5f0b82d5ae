"""The plugin's search behind `fairseq-generate` and `fairseq-interactive`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_captrans.data.examples import Batch
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import Stream
from fairseq_captrans.decoding.beam import Hypothesis
from fairseq_captrans.decoding.options import Search, search_from_flags
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.ensemble import Ensemble
from fairseq_captrans.models.targets import writing
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.tasks.alignments import alignments
from fairseq_captrans.tasks.config import TaskConfig

# fairseq's options that this search lacks, with the values that mean "off". They are refused rather than ignored.
_UNSUPPORTED = {"match_source_len": False, "max_len_a": 0, "constraints": None, "lm_path": None}
# fairseq's defaults cannot be told from the same values typed out. They stand for the model's own.
_FAIRSEQ_MAX_LEN_B, _FAIRSEQ_LENPEN = 200, 1.0
_OFF_AT_MINUS_ONE = "sampling_topk", "sampling_topp", "diverse_beam_groups", "diversity_rate"


def search_from_options(options: Any, cfg: TaskConfig) -> Search:
    """`options` are fairseq's options of generation."""
    for name, off in _UNSUPPORTED.items():
        if getattr(options, name, off) != off:
            raise UserError(f"--{name.replace('_', '-')} does not apply to this task's search", "Leave it out.")
    length_penalty = None if options.lenpen == _FAIRSEQ_LENPEN else options.lenpen
    return search_from_flags(
        beam_size=options.beam,
        max_length=None if options.max_len_b == _FAIRSEQ_MAX_LEN_B else options.max_len_b,
        min_length=options.min_len,
        length_penalty=0.0 if options.unnormalized else length_penalty,
        no_repeat_ngram_size=options.no_repeat_ngram_size,
        pivots=cfg.pivots,
        temperature=options.temperature,
        sampling=options.sampling,
        seed=cfg.seed if options.sampling else Search.seed,
        diverse_beam_strength=options.diverse_beam_strength,
        **{name: getattr(options, name) for name in _OFF_AT_MINUS_ONE if getattr(options, name) != -1},
    )


def check_scoring(options: Any, cfg: TaskConfig) -> None:
    """`--score-reference` is the work of fairseq's own scorer, which knows none of these."""
    for flag, given, remedy in [
        ("--ensemble-weights", cfg.ensemble_weights, "Join the models with `captrans ensemble --weights` first."),
        ("--pivots", cfg.pivots, "Leave it out: a reference is scored given the likeliest pivot."),
        ("--print-alignment", options.print_alignment, "To align the references, give --prefix-size 1000 alone."),
    ]:
        if given:
            raise UserError(f"{flag} does not apply to --score-reference", remedy)


class Generator:
    """Returns hypotheses in fairseq's form, and prints the `PIVOT-<id>` lines, for which fairseq has no place."""

    eos = EOS

    def __init__(self, data: DataFolder, options: Any, cfg: TaskConfig) -> None:
        self._data, self._options, self._search = data, options, search_from_options(options, cfg)
        self._precision, self._quiet, self._decoded = str(cfg.precision), cfg.quiet, 0
        try:
            self._weights = [float(weight) for weight in cfg.ensemble_weights.split(",") if cfg.ensemble_weights]
        except ValueError:
            remedy = "Give numbers with commas between them, such as 2,1."
            raise UserError(f"--ensemble-weights cannot be {cfg.ensemble_weights}", remedy) from None
        self._pivot_file = Path(cfg.results_path, f"generate-{cfg.gen_subset}.pivot.txt") if cfg.results_path else None
        if self._pivot_file:
            self._pivot_file.unlink(missing_ok=True)

    def generate(
        self, models: list[CaptransModel], sample: Batch, prefix_tokens: Tensor | None = None, **unused: Any
    ) -> list[list[dict[str, Any]]]:
        is_interactive = "id" not in sample
        if is_interactive:
            self._check_interactive()
        model = Ensemble(models[0].cfg, models, self._weights) if len(models) > 1 or self._weights else models[0]
        if prefix_tokens is not None:
            end = self._data.end_of(model.stream(model.cfg).writes)
            prefix_tokens = prefix_tokens.masked_fill(prefix_tokens == end, EOS)
        with writing(model, self._data):
            return self._generate(model, sample, prefix_tokens, is_interactive)

    def _generate(
        self, model: CaptransModel, sample: Batch, prefix_tokens: Tensor | None, is_interactive: bool
    ) -> list[list[dict[str, Any]]]:
        source, lengths = sample["net_input"]["src_tokens"], sample["net_input"]["src_lengths"]
        with model.autocast(self._precision):
            decoded = model.decode(source, lengths, self._search, prefix_tokens)
        # fairseq-interactive numbers its lines in turn.
        ids = range(self._decoded, self._decoded + len(decoded)) if is_interactive else sample["id"].tolist()
        self._decoded += len(decoded)
        pivots = {id: found.pivot for id, found in zip(ids, decoded, strict=True) if found.pivot}
        self._print([f"PIVOT-{id}\t{self._data.ids_to_caption(tokens, 'pivot')}\n" for id, tokens in pivots.items()])

        results = []
        for found, row, length in zip(decoded, source.split(1), lengths.split(1), strict=True):
            aligned = [None] * len(found.hypotheses)
            if kind := self._options.print_alignment:
                aligned = alignments(model.systems, row, length, found, str(kind))
            results.append(list(map(_in_fairseq_form, found.hypotheses, aligned)))
        return results

    def _check_interactive(self) -> None:
        if self._options.prefix_size:
            remedy = "Use fairseq-generate, or `captrans caption --prefix TEXT`."
            raise UserError("fairseq-interactive has no references for --prefix-size to take words from", remedy)
        if self._options.print_alignment == "soft":
            raise UserError("fairseq-interactive cannot print soft alignments", "Use fairseq-generate, or hard ones.")

    def _print(self, lines: list[str]) -> None:
        if self._quiet or not lines:
            return
        if self._pivot_file is None:
            print(*lines, sep="", end="")
        else:
            with self._pivot_file.open("a", encoding="utf-8") as file:
                file.writelines(lines)


class Detokenizer:
    """Stands where fairseq expects a BPE, so that `D-` and `T-` lines hold plain text."""

    def __init__(self, data: DataFolder, stream: Stream) -> None:
        self._data, self._stream = data, stream

    def decode(self, line: str) -> str:
        text = self._data.manifest.tokens_to_text(line.split(), self._stream.writes)
        return self._data.as_caption(text, self._stream.writes) if self._stream.reads_photos else text


def _in_fairseq_form(hypothesis: Hypothesis, alignment: Any) -> dict[str, Any]:
    return {
        "tokens": torch.tensor(hypothesis.tokens),
        "score": hypothesis.score,
        "positional_scores": torch.tensor(hypothesis.token_scores),
        "attention": None,
        "alignment": alignment,
    }
