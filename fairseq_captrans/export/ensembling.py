"""From several runs to one that captions with all of their models."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import torch

from fairseq_captrans.evaluation.kept_evaluations import own_evaluations
from fairseq_captrans.inference.loading import load_as_trained
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.stored import bundle, manifest, seen_photos
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, MEMBERS, write_members
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import replacing_folder


def write_ensemble(runs: Sequence[Path], output: Path, weights: Sequence[float] = ()) -> None:
    """Without `weights`, all models count the same."""
    if len(runs) < 2:
        raise UserError("an ensemble needs two runs or more", "Train another with a different --seed.")
    members = [_member(run) for run in runs]
    first = members[0]
    for run, member in zip(runs, members, strict=True):
        if _common_ground(member) != _common_ground(first):
            remedy = "Train all the members on the same prepared data."
            raise UserError(f"this run has other dictionaries or features than {runs[0]}", remedy, run)

    # The first member's checkpoint lends all else that fairseq expects of one.
    state = torch.load(runs[0] / BEST_CHECKPOINT, map_location="cpu", weights_only=True)
    state.pop("last_optimizer_state", None)
    state["cfg"] |= {"model": _config(members, weights), "task": state["cfg"]["task"] | {"data": str(first.data)}}
    state["model"] = torch.nn.ModuleList(member.model.cpu() for member in members).state_dict(prefix="members.")
    with replacing_folder(output, _own_files, "captrans ensemble") as folder:
        for name in first.text.manifest.text_files():
            shutil.copyfile(first.text.path / name, folder / name)
        torch.save(state, folder / BEST_CHECKPOINT)
        write_members(folder, runs)
        reduce(or_, map(seen_photos.seen_by, runs)).write(folder)


def _member(run: Path) -> TrainedModel:
    if bundle.is_bundle(run):
        raise UserError("this is a bundle", "Make the ensemble of runs, and export that.", run)
    member = load_as_trained(run)
    if member.role != "target":
        raise UserError("this model writes the pivot language", "Give runs that caption in the target.", run)
    return member


def _common_ground(member: TrainedModel) -> tuple[Any, ...]:
    cfg, dictionaries = member.model.cfg, member.text.dictionaries.values()
    return cfg.feature_encoder, cfg.feature_dim, [dictionary.symbols for dictionary in dictionaries]


def _config(members: list[TrainedModel], weights: Sequence[float]) -> dict[str, Any]:
    from fairseq_captrans.models.base import FORMAT_VERSION
    from fairseq_captrans.models.ensemble import ARCHITECTURE, check_weights

    check_weights(weights, len(members))
    configs = [member.config for member in members]
    return {
        "_name": ARCHITECTURE,
        "format_version": FORMAT_VERSION,
        "max_caption_tokens": max(config["max_caption_tokens"] for config in configs),
        "members": json.dumps(configs),
        "member_weights": json.dumps(list(weights)),
        **{key: configs[0][key] for key in ("feature_dim", "feature_encoder")},
    }


def _own_files(folder: Path) -> set[str]:
    if not (folder / MEMBERS).is_file():
        return set()
    return {
        MEMBERS,
        BEST_CHECKPOINT,
        seen_photos.FILE_NAME,
        *manifest.read_manifest(folder).text_files(),
        *own_evaluations(folder),
    }
