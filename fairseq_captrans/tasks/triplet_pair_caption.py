"""`--task triplet_pair_caption`: trains any of the systems, or one of their parts. The architecture says which."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from fairseq import metrics, utils
from fairseq.data import Dictionary
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import FairseqTask, register_task
from omegaconf import OmegaConf
from torch import Tensor

from fairseq_captrans.data.epochs import Epochs
from fairseq_captrans.data.examples import Batch, HeldOutExamples
from fairseq_captrans.data.folder import DataFolder, NoSuchSet, check_features
from fairseq_captrans.data.streams import PHOTO_TO_TARGET, Mix
from fairseq_captrans.data.training import SAMPLE_SPLIT, Taught, TrainingData
from fairseq_captrans.decoding.options import DEFAULT_MAX_LENGTH, Search
from fairseq_captrans.models.base import CaptransModel, no_pivot
from fairseq_captrans.models.checkpoints import read_checkpoint
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import best_device
from fairseq_captrans.tasks.config import TaskConfig, check_training_options, check_translated_captions
from fairseq_captrans.tasks.endings import non_final_words
from fairseq_captrans.tasks.generation import Detokenizer, Generator, check_scoring
from fairseq_captrans.tasks.interactive import LineReader, Sources
from fairseq_captrans.tasks.starting_point import StartingPoint
from fairseq_captrans.tasks.teacher import taught_by
from fairseq_captrans.tasks.validation import ScoredSet, ValidationCaptions, scored_set


@register_task("triplet_pair_caption", dataclass=TaskConfig)
class TripletPairCaptionTask(FairseqTask):
    cfg: TaskConfig

    def __init__(self, cfg: TaskConfig) -> None:
        super().__init__(cfg)
        self.data = DataFolder(Path(cfg.data), cfg.target_lang)
        self.precision = str(cfg.precision)
        mix = Mix(
            train_on=str(cfg.train_on),
            max_translation_pairs=cfg.max_translation_pairs,
            triplet_repeats=cfg.triplet_repeats,
            triplet_share=cfg.triplet_share,
            taught_share=cfg.teacher_keep if cfg.teacher_checkpoint else 0.0,
            use_translated_captions=cfg.use_translated_captions,
            temperature=cfg.sampling_temperature,
        )
        self.training = TrainingData(self.data, mix, self._teach)
        self.stream = PHOTO_TO_TARGET
        self._scored: dict[str, list[ScoredSet]] = {}  # by split
        self._epoch_batches: Any = None
        self._validation, self._line_reader = ValidationCaptions(), LineReader(self.data, self.precision)
        if cfg.path:  # fairseq-generate asks for the dictionaries before it loads the model
            self._serve(OmegaConf.create(read_checkpoint(Path(utils.split_paths(cfg.path)[0])).cfg["model"]))

    @property
    def pivot_dictionary(self) -> Dictionary:
        return self.data.dictionaries["pivot"]

    @property
    def source_dictionary(self) -> Dictionary | None:
        return None if self.stream.reads_photos else self.data.dictionaries[self.stream.reads]

    @property
    def target_dictionary(self) -> Dictionary:
        return self.data.dictionaries[self.stream.writes]

    # The model

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> CaptransModel:
        """What the data and the parts decide goes into `cfg`, and with it into the checkpoints."""
        self._serve(cfg)
        start = None
        if not from_checkpoint:
            check_training_options(self.cfg)
            if self.cfg.target_lang and self.data.manifest.other_targets:
                remedy = "Leave it out. To train one target alone, prepare data of that one."
                raise UserError("--target-lang is for decoding, and training learns every target", remedy)
            check_translated_captions(self.cfg, self.data.manifest, self._training_streams)
            if (self.cfg.pivots or 1) > 1 and "pivots" not in cfg:
                raise no_pivot()
            start = StartingPoint(self.cfg, self._architecture, str(cfg.get("caption_language", "pivot")))
            start.shape(cfg)
            self._learn_endings(cfg)

        manifest = self.data.manifest
        cfg.max_caption_tokens = cfg.max_caption_tokens or max(DEFAULT_MAX_LENGTH, manifest.longest_caption)
        if self.stream.reads_photos:
            cfg.feature_encoder = cfg.feature_encoder or manifest.encoder
            cfg.feature_dim = cfg.feature_dim or manifest.feature_width
            check_features(
                self.data.path, manifest.encoder, manifest.feature_width, cfg.feature_encoder, cfg.feature_dim
            )

        model = super().build_model(cfg, from_checkpoint)
        if start:
            start.fill(model, self.data, self.training)
        return model

    def _learn_endings(self, model_cfg: Any) -> None:
        """Also without --ban-unfinished, which can then be asked for when the data is gone."""
        for role in self.data.dictionaries:
            model_cfg[f"{role}_letters"] = self.data.manifest.letters_of(role)
            name = f"non_final_{role}_words"
            model_cfg[name] = model_cfg[name] or " ".join(non_final_words(self.data, role))

    def _serve(self, model_cfg: Any) -> None:
        architecture = ARCH_MODEL_REGISTRY.get(model_cfg._name)
        if architecture is None or not issubclass(architecture, CaptransModel):
            known = ", ".join(name for name, cls in ARCH_MODEL_REGISTRY.items() if issubclass(cls, CaptransModel))
            raise UserError(
                f"this task cannot use the architecture {model_cfg._name}",
                f"It knows: {known}. For that of a plugin, give --user-dir.",
            )
        self._architecture, self.stream = architecture, architecture.stream(model_cfg)
        self._training_streams = architecture.training_streams(model_cfg)

    # The data

    def load_dataset(self, split: str, combine: bool = False, task_cfg: Any = None, **kwargs: Any) -> None:
        if split == "train":
            self.datasets[split] = self.training.epochs(
                next(filter(self.training.has, self._training_streams), self._training_streams[0]),
                self._architecture.auxiliary_streams,
                seed=self.cfg.seed,
                pool=self.cfg.length_pool,
                first=kwargs.get("epoch", 1),
                size=self.cfg.epoch_size,
            )
        else:
            parts = [ScoredSet(*self.training.sample(self.stream))] if split == SAMPLE_SPLIT else self._held_out(split)
            by_length = not self.cfg.path  # fairseq-generate prints in the order of the batches
            self.datasets[split] = HeldOutExamples([part.examples for part in parts], by_length=by_length)
            self._scored[split] = parts

    def _held_out(self, split: str) -> list[ScoredSet]:
        """Training validates every target that has this set; a translator only those that it learns."""
        if self.cfg.path:
            return [scored_set(self.data, split, self.stream)]
        parts = []
        for data in self.data.targets.values() if self.stream.reads_photos else self.training.targets_of(self.stream):
            with suppress(NoSuchSet):
                parts.append(scored_set(data, split, self.stream))
        return parts[: None if self.stream.writes == "target" else 1] or [scored_set(self.data, split, self.stream)]

    def _teach(self, data: DataFolder) -> Taught:
        device = torch.device("cpu") if self.cfg.cpu else best_device()
        return taught_by(Path(self.cfg.teacher_checkpoint), data, device, self.precision)

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        batches = super().get_batch_iterator(dataset, *args, **kwargs)
        if isinstance(dataset, Epochs):
            # The last epoch's loader would keep its worker processes until it is collected, and then hang for 5 s.
            workers = getattr(getattr(self._epoch_batches, "dataloader", None), "_iterator", None)
            if workers is not None:
                workers._shutdown_workers()
            self._epoch_batches = batches
        return batches

    # Validation

    def valid_step(self, sample: Batch, model: CaptransModel, criterion: Any) -> tuple[Any, int, dict[str, Any]]:
        loss, sample_size, log = super().valid_step(sample, model, criterion)
        if not loss.isfinite():  # before the broken weights can be saved
            raise FloatingPointError("the validation loss is not finite")
        search = Search(beam_size=self.cfg.valid_beam, pivots=self.cfg.pivots)
        with torch.no_grad(), model.autocast(self.precision):
            self._validation.add(sample, model, search, self._scored[sample["split"]])
        if self.cfg.best_checkpoint_metric == "cider":
            metrics.log_scalar("cider", 0.0)  # fairseq looks this key up before it calls `post_validate`
        return loss, sample_size, log

    def post_validate(self, model: CaptransModel, stats: dict[str, Any], aggregator: Any) -> None:
        stats.update(self._validation.finish(self.stream.writes))
        if "best_cider" in stats:
            stats["best_cider"] = max(stats["best_cider"], stats["cider"])

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        if self.cfg.path:  # fairseq-validate calls this once for a whole set, and never calls `post_validate`
            metrics.log_scalar("cider", self._validation.finish(self.stream.writes)["cider"])

    # fairseq-generate and fairseq-interactive

    def build_generator(self, models: list[CaptransModel], args: Any, **kwargs: Any) -> Any:
        if args.score_reference:
            check_scoring(args, self.cfg)
            generator = super().build_generator(models, args)
        else:
            generator = Generator(self.data, args, self.cfg)
        generator.symbols_to_strip_from_output = {EOS, self.data.end_of(self.stream.writes)}
        return generator

    def build_bpe(self, args: Any) -> Any:
        return super().build_bpe(args) or Detokenizer(self.data, self.stream)

    def get_interactive_tokens_and_lengths(self, lines: list[str], encode_fn: Any) -> tuple[list[Tensor], list[int]]:
        sources = self._line_reader.read(lines, self.stream)
        return sources, [len(source) for source in sources]

    def build_dataset_for_inference(self, src_tokens: list[Tensor], src_lengths: list[int], **kwargs: Any) -> Sources:
        return Sources(src_tokens)
