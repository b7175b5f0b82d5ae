"""Starting a model from the weights of others, which may have had other dictionaries."""

from __future__ import annotations

import torch
from torch import Tensor

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.checkpoints import Checkpoint
from fairseq_captrans.modules.alignment import Alignment
from fairseq_captrans.modules.protocol import written_words
from fairseq_captrans.support.errors import UserError


@torch.no_grad()
def copy_weights(model: CaptransModel, old: Checkpoint, text: DataFolder, old_text: DataFolder) -> list[str]:
    """Copy all that both models have, and return the names of the weights whose shapes differ.

    Words keep their rows wherever they now stand; new ones stay as they are.
    """
    roles = _rows_by_word(model, str(model.cfg.get("caption_language", "pivot")))
    old_roles, misfits = _rows_by_word(model, old.captions_in), []
    for name, weight in model.named_parameters():
        if name not in old.weights:
            continue
        first_fixed = int(weight in roles)
        if weight.shape[first_fixed:] != old.weights[name].shape[first_fixed:]:
            misfits.append(name)
            continue
        if weight not in roles:
            weight.copy_(old.weights[name])
            continue
        rows = _old_rows(text, roles[weight], old_text, old_roles[weight])
        weight[list(rows)] = old.weights[name][list(rows.values())]
    return misfits


def _old_rows(text: DataFolder, role: str, old_text: DataFolder, old_role: str) -> dict[int, int]:
    """By their new rows. A target's sentences go on ending as that target's did, or else as the old first one's."""
    new_ids, old_ids = text.dictionaries[role].indices, old_text.dictionaries[old_role].indices
    rows = {new_ids[word]: old_ids[word] for word in new_ids.keys() & old_ids.keys()}
    for code, own in text.targets.items():
        rows[own.end_of(role)] = old_text.targets.get(code, old_text).end_of(old_role)
    return rows


@torch.no_grad()
def copy_aligned_words(model: CaptransModel, old: Checkpoint, alignment: Alignment) -> None:
    """Give each word of a target captioner what a pivot captioner has learnt of the words that it translates.

    Words that translate the same one share its probability, by way of their biases.
    """
    decoder, known = model.network.decoder, alignment.target.unique()
    names = {weight: name for name, weight in model.named_parameters()}
    for weight in written_words(decoder):
        rows = old.weights[names[weight]].float()
        weight[known] = alignment.mix(rows.view(len(rows), -1), len(weight)).view_as(weight)[known]
    decoder.output.bias.index_add_(0, alignment.target, torch.xlogy(alignment.share, alignment.probability))


def _rows_by_word(model: CaptransModel, captions_in: str) -> dict[Tensor, str]:
    """The weights that have a row for each word, and whose words those are."""
    reads = {"translator": "pivot", "dual": "pivot", "autoencoder": "target"}
    writes = {"captioner": captions_in, **dict.fromkeys(reads, "target")}
    roles: dict[Tensor, str] = {}
    for name in writes.keys() & dict(model.named_children()):
        network = getattr(model, name)
        roles |= dict.fromkeys(written_words(network.decoder), writes[name])
        if name in reads and network.source_embedding is not None:
            roles[network.source_embedding.weight] = reads[name]
    return roles


@torch.no_grad()
def blend(model: CaptransModel, other: Checkpoint) -> None:
    """Take the mean of two models' weights. It does the work of their ensemble, if they were trained from one start."""
    own = {name: weight.clone() for name, weight in model.named_parameters()}
    try:
        model.load_state_dict(dict(other.weights))
    except UserError as error:
        raise UserError(error.problem, error.remedy, other.path) from None
    except RuntimeError:
        remedy = "Give --blend-checkpoint a model of the same architecture, widths and language."
        raise UserError("this checkpoint has another shape than the model", remedy, other.path) from None
    for name, weight in model.named_parameters():
        weight.lerp_(own[name], 0.5)
