"""From a preset, the data's size and the user's flags to one stage's options."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from fairseq_captrans.data.streams import TEACHER_KEEP, Mix, Stream
from fairseq_captrans.recipes.flags import UserFlags
from fairseq_captrans.recipes.networks import for_its_networks
from fairseq_captrans.recipes.options import Options
from fairseq_captrans.recipes.presets import PRESETS, Training
from fairseq_captrans.stored.manifest import Manifest
from fairseq_captrans.support.errors import UserError

MOST_EPOCHS = 50
SMALLEST_CUT_EPOCH = 3200  # examples
TRAINED_PER_VALIDATED = 5  # examples; validating one costs about as much as training on one
FEWEST_VALIDATIONS = 10

# For each flag --NAME-checkpoint, the earlier stages that may fill it. The one that validated best does.
Starts = dict[str, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asks for. A run from before a field was added counts as having that field's default."""

    method: str = "auto"
    preset: str = "default"
    seed: int = 1
    max_epoch: int | None = None
    ranks: int = 1
    fairseq_flags: list[str] = field(default_factory=list)  # as `UserFlags` reads them


@dataclass(frozen=True)
class Stage:
    """A run records all of this as JSON when it begins, so a new field needs a default that changes nothing."""

    name: str
    options: Options
    updates: int  # 0 where a run's record does not tell
    holds: tuple[str, ...] = ()  # its networks and losses, which decide the flags that concern it
    starts: Starts = field(default_factory=dict)
    learns: bool = True
    competes: bool = False  # the run's model is the best of the stages that do; or else its last
    margin: float = 0.0  # the share by which it must lead its rivals to be picked
    continues: bool = False  # under --from, an old target captioner takes the place of its captioner

    @property
    def flags(self) -> list[str]:
        """For fairseq-train, less the paths."""
        return self.options.words()

    @property
    def parts(self) -> list[str]:
        """The earlier stages that it depends on."""
        return [stage for stages in self.starts.values() for stage in stages]


def lineage_of(stage: Stage, stages: list[Stage]) -> list[str]:
    """All of `stages` that its result depends on, in order, and so ending with itself."""
    needed = {stage.name}
    for other in reversed(stages):
        if other.name in needed:
            needed.update(other.parts)
    return [other.name for other in stages if other.name in needed]


class StageBuilder:
    def __init__(self, manifest: Manifest, settings: Settings, old_captioner: str | None = None) -> None:
        self.manifest, self.targets = manifest.pooled(), manifest.each_target()
        self.settings, self.user = settings, UserFlags(settings.fairseq_flags)
        self.validation_photos = max(own.rows("valid") for own in self.targets)  # targets mostly share theirs
        preset = PRESETS[settings.preset]
        self.preset = for_its_networks(preset, self.user, settings.method, self.manifest, old_captioner)
        if self.user.gives_translator():  # a preset's limit on tokens would cut a sentence of its subwords short
            self.preset = replace(self.preset, every_stage=self.preset.every_stage.without(["max-caption-tokens"]))

    def every_target_has(self, stream: Stream) -> bool:
        return all(map(stream.is_in, self.targets))

    def too_few_to_choose_on(self) -> bool:
        return self.validation_photos < self.preset.photos_to_choose_on

    def training(
        self,
        name: str,
        stream: Stream,
        training: Training,
        options: Options,
        *,
        holds: tuple[str, ...],
        starts: Starts | None = None,
        competes: bool = False,
    ) -> Stage:
        """The user's flags count towards the number of updates too, or the schedule would miss its end."""
        starts = starts or {}
        ranks, holds = self.settings.ranks, (*starts, *holds)
        options |= Options(lr=training.learning_rate, batch_size=math.ceil(training.batch_size / ranks))
        options = self._complete(options, name, holds)
        mix = _mix_of(options, taught="teacher" in starts)
        examples = mix.size(self.targets[0], stream)
        if competes and not examples:  # now, and not after the stages before it have trained
            remedy = "Leave --train-on out, or give it to the stages that it suits, as in `translator: --train-on`."
            raise UserError(f"--train-on leaves the stage {name} nothing to learn from", remedy)
        for own in (own for own in self.targets if examples and not mix.epoch(own, stream)):
            is_left_out = stream.writes == "target" and stream.is_in(own)  # by --train-on
            if competes or (is_left_out and not starts):
                same_kinds = "Give every target the same kinds of data, or captions of its own."
                remedy = "Leave --train-on out." if is_left_out else same_kinds
                raise UserError(f"the stage {name} would learn nothing of {own.target!r}", remedy)
        if (cut := max(SMALLEST_CUT_EPOCH, math.ceil(training.epoch_share * examples))) < examples:
            options = Options(epoch_size=cut) | options
        batch = (options.batch_size or 0) * (options.update_freq or 1) * ranks
        per_epoch = math.ceil(max(1, options.epoch_size or examples) / max(1, batch))

        max_update = options.max_update or 0
        usual_epochs = max(training.epochs, min(MOST_EPOCHS, math.ceil(training.min_updates / per_epoch)))
        epochs = options.max_epoch or math.ceil(max_update / per_epoch) or usual_epochs
        epochs = min(epochs, self.settings.max_epoch or epochs)
        updates = min(epochs * per_epoch, max_update or epochs * per_epoch)
        if self.preset.decay and not options.lr_scheduler:
            if options.max_tokens and not max_update:
                raise UserError("--max-tokens hides how long the learning rate must last", "Add --max-update.")
            options = _decay(updates, training.warm_up_share) | options
            if not (options.max_tokens or options.validate_interval or options.save_interval or options.patience):
                options = self._rarer_validation(per_epoch * batch, epochs, updates) | options
        return Stage(name, options | Options(max_epoch=epochs), updates, holds, starts, competes=competes)

    def assembly(
        self, name: str, options: Options, starts: Starts, *, holds: tuple[str, ...] = (), competes: bool = False
    ) -> Stage:
        """A stage that learns nothing. It makes one checkpoint of several, and scores that."""
        holds = (*starts, *holds)
        options = self._complete(options | Options(batch_size=8, no_save_optimizer_state=True), name, holds)
        options |= Options(joint_weight=0, lr=0, max_update=1)
        return Stage(name, options, 1, holds, starts, learns=False, competes=competes)

    def _rarer_validation(self, examples: int, epochs: int, updates: int) -> Options:
        """For epochs of so few `examples` that validating after each would take much of the time."""
        photos = self.manifest.rows("valid")
        interval = min(math.ceil(TRAINED_PER_VALIDATED * photos / max(1, examples)), epochs // FEWEST_VALIDATIONS)
        if interval < 2 or self.too_few_to_choose_on():  # then `auto` validates the last epoch alone
            return Options()
        # fairseq validates when it stops at --max-update, but not at --max-epoch.
        return Options(validate_interval=interval, save_interval=interval, max_update=updates)

    def _complete(self, options: Options, stage: str, holds: tuple[str, ...]) -> Options:
        common = Options(
            task="triplet_pair_caption",
            criterion="joint_gumbel",
            optimizer="fused_adam",
            seed=self.settings.seed,
            required_batch_size_multiple=1,
            batch_size_valid=128,
            best_checkpoint_metric="cider",
            maximize_best_checkpoint_metric=True,
            no_epoch_checkpoints=True,
        )
        options = self.user.apply(common | self.preset.every_stage | options, stage, holds)
        if options.best_checkpoint_metric != "cider":
            remedy = "Leave --best-checkpoint-metric as it is, or run the commands of --dry-run with your own."
            raise UserError("checkpoints and stages are chosen by CIDEr here", remedy)
        return options


def _decay(updates: int, warm_up_share: float) -> Options:
    end = updates + 1  # so that the last update still has a learning rate
    return Options(lr_scheduler="polynomial_decay", total_num_update=end, warmup_updates=int(warm_up_share * updates))


def _mix_of(options: Options, *, taught: bool) -> Mix:
    return Mix(
        train_on=options.train_on or "all",
        max_translation_pairs=options.max_translation_pairs or 0,
        triplet_repeats=1 if options.triplet_repeats is None else options.triplet_repeats,
        taught_share=(options.teacher_keep or TEACHER_KEEP) if taught else 0.0,
        use_translated_captions=bool(options.use_translated_captions),
    )
