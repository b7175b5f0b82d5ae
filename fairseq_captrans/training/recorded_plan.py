"""The stages that a run began with. It goes on with those, whatever the presets and methods have become since."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from fairseq_captrans.recipes.methods import METHODS, plan
from fairseq_captrans.recipes.options import Options
from fairseq_captrans.recipes.presets import PRESETS
from fairseq_captrans.recipes.stages import Settings, Stage, Starts
from fairseq_captrans.stored.manifest import Manifest
from fairseq_captrans.stored.run_folder import PLAN, RECORD, VERSION, RunRecord
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import read_record, write_record

FORMAT = "captrans-plan"
_REMEDY = "Copy it again, or train into a new folder."


def write_plan(run: Path, record: RunRecord, stages: list[Stage]) -> None:
    """The flags go into the run's record, and all else beside it."""
    places = {s.name: {key: value for key, value in vars(s).items() if key not in ("name", "options")} for s in stages}
    write_record(run / PLAN, FORMAT, VERSION, {"stages": places})
    replace(record, stages={stage.name: stage.flags for stage in stages}).write(run)


def read_plan(run: Path, record: RunRecord) -> list[Stage]:
    options = {name: Options.of_words(words) for name, words in record.stages.items()}
    try:
        if not (run / PLAN).exists():
            return _plan_of_first_release(options, record.settings["method"])
        places = read_record(run / PLAN, FORMAT, VERSION)["stages"]
        return [_as_planned(Stage(name, own, **places[name])) for name, own in options.items()]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"this file is missing or damaged ({error})", _REMEDY, run / PLAN) from error


def settings_of(run: Path, record: RunRecord) -> Settings:
    try:
        return Settings(**record.settings)
    except TypeError as error:
        raise UserError(f"this file is damaged, or a newer release's ({error})", _REMEDY, run / RECORD) from error


def planned_today(data: Path, manifest: Manifest, settings: Settings, old_captioner: str | None) -> list[Stage]:
    """What an earlier command would train if it were given now: nothing, if it would be refused."""
    if settings.method not in METHODS or settings.preset not in PRESETS:
        return []
    try:
        return plan(data, manifest, settings, old_captioner)
    except UserError:
        return []


def _as_planned(stage: Stage) -> Stage:
    """JSON has no tuples."""
    return replace(stage, holds=tuple(stage.holds), starts={part: tuple(names) for part, names in stage.starts.items()})


def _plan_of_first_release(options: dict[str, Options], method: str) -> list[Stage]:
    """Release 0.1 recorded only the flags. This is how it joined stages of these names, so it must never change."""

    def present(*names: str) -> tuple[str, ...]:
        return tuple(name for name in names if name in options)

    parts: Starts = {name: (name,) for name in present("captioner", "translator", "autoencoder")}
    captioner: Starts = {name: (name,) for name in present("captioner")}
    teacher: Starts = {"teacher": ("translator",)} if "student" in options and "translator" in options else {}
    in_target = present("monolingual", "direct", "student", "finish")
    starts: dict[str, Starts] = {
        **{name: {} for name in ("captioner", "translator", "autoencoder", "monolingual")},
        **dict.fromkeys(("pipeline", "joint", "ties"), parts),
        **dict.fromkeys(("dual", "direct"), captioner),
        "student": captioner | teacher,
        "finish": {"captioner": ("student",)},
        "self-critical": {"captioner": in_target} | teacher,
        "blend": {"captioner": ("self-critical",), "blend": present("direct") or in_target} | teacher,
    }
    rivals = {"auto": (*in_target, "pipeline", "blend"), "translate-train": in_target}.get(method, ())
    return [
        Stage(
            name,
            own,
            updates=own.total_num_update - 1 if own.total_num_update else own.max_update or 0,
            starts=starts[name],
            learns=name not in ("pipeline", "blend"),
            competes=name in rivals,
            margin=0.03 if name == "blend" else 0.0,
            continues=name in ("direct", "student"),
        )
        for name, own in options.items()
    ]
