"""A `transformer` or `lstm` from fairseq's own `translation` task, recast as a translator of ours.

fairseq's model is never built: it would open the paths in the checkpoint's options, and `eval` some of their strings.
"""

from __future__ import annotations

import json
import logging
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.models import ARCH_MODEL_NAME_REGISTRY
from torch import Tensor

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.modules.network import Network
from fairseq_captrans.modules.stock_lstm import LstmDecoderShape, LstmEncoderShape, build_lstm_translator
from fairseq_captrans.modules.transformer import FIRST_POSITION, Stack, build_transformer_translator
from fairseq_captrans.support.errors import UserError

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]

_UNSUPPORTED = ("adaptive_input", "cross_self_attention", "no_cross_attention")
_SIDES = ("encoder", "decoder")
# In this order. The last four are the names in fairseq's older releases.
_RENAMED = {
    r"\.embed_tokens\.": ".embedding.",
    r"\.embed_positions\.weight$": ".input.positions",
    r"\.layernorm_embedding\.": ".input.norm.",
    r"\.(output_projection|fc_out)\.": ".output.",
    r"\.embed_out$": ".output.weight",
    r"\.layer_norms\.0\.": ".self_attn_layer_norm.",
    r"^(decoder.*)\.layer_norms\.1\.": r"\1.encoder_attn_layer_norm.",
    r"\.layer_norms\.\d\.": ".final_layer_norm.",
}
# Version marks, the sinusoids, and the second copy that fairseq 0.12 keeps of each encoder layer.
_DROPPED = re.compile(
    r"\.version$|\.embed_positions\.(_float_tensor|weights)$|^encoder\.layers\.\d+\.\w+_(weight|bias)$"
)


def stock_network(description: str, source_vocabulary_size: int, vocabulary_size: int, *, tied: bool) -> Network:
    """`description` is the option `translator_stock`, as `recast` writes it."""
    shape, sizes = json.loads(description), (source_vocabulary_size, vocabulary_size)
    if shape["kind"] == "lstm":
        shapes = LstmEncoderShape(**shape["encoder"]), LstmDecoderShape(**shape["decoder"])
        return build_lstm_translator(*sizes, *shapes, tie_embeddings=tied)
    return build_transformer_translator(*sizes, *(Stack(**shape[side]) for side in _SIDES), tie_embeddings=tied)


def recast(options: dict[str, Any], task: str, stock_weights: Weights, path: Path) -> tuple[dict[str, Any], Weights]:
    """The configuration and the weights that an `attention_translator` would have saved."""
    kind = _kind(options, task, path)
    weights = _renamed(stock_weights)
    source, target = (weights[f"{side}.embedding.weight"] for side in _SIDES)
    tied = torch.equal(weights.setdefault("decoder.output.weight", target), target)
    weights.setdefault("decoder.output.bias", torch.zeros(len(target)))
    shapes = _lstm_shapes(options, weights) if kind == "lstm" else [_stack(options, weights, side) for side in _SIDES]
    description = json.dumps({"kind": kind} | dict(zip(_SIDES, map(asdict, shapes), strict=True)))

    with torch.random.fork_rng(devices=[]):
        wanted = stock_network(description, len(source), len(target), tied=tied).state_dict()
    odd = sorted(weights.keys() - wanted.keys()) or [
        name for name in wanted if name not in weights or weights[name].shape != wanted[name].shape
    ]
    if odd:
        raise _unsupported(f"the weights {odd[0]}", path)
    cfg = {
        "translator_network": "recurrent" if kind == "lstm" else "transformer",
        "translator_dim": source.size(1),
        "translator_tie_embeddings": tied,
        "translator_stock": description,
    }
    return cfg, {f"translator.{name}": weight for name, weight in weights.items()}


def check_fits(task: dict[str, Any], weights: Weights, path: Path, data: DataFolder) -> None:
    """A stock checkpoint has no dictionaries, so they are looked for beside it, and where it was trained."""
    source, target, manifest = task.get("source_lang"), task.get("target_lang"), data.manifest
    if manifest.other_targets:  # its dictionaries may well be the data's, but it has not learnt the languages' tokens
        remedy = "Prepare data of that target alone, or train a translator under --task triplet_pair_caption."
        raise UserError("this translator writes one target, and the data has several", remedy, path)
    if source == manifest.target or target == manifest.pivot:
        problem = f"this translates {source!r} to {target!r}, not {manifest.pivot!r} to {manifest.target!r}"
        raise UserError(problem, "Give a translator from the pivot to the target.", path)
    adopt = "Prepare the data with its data_bin and adopt_dictionaries = true, under [[translations]]."
    folders = path.parent, Path(utils.split_paths(str(task.get("data") or path.parent))[0])
    for role, side, language in zip(("pivot", "target"), _SIDES, (source, target), strict=True):
        ours, size = data.dictionaries[role], len(weights[f"translator.{side}.embedding.weight"])
        if size != len(ours):
            problem = f"this translator has a {role} dictionary of {size:,} tokens, and the data one of {len(ours):,}"
            raise UserError(problem, adopt, path)
        name = f"dict.{language or manifest.language(role)}.txt"
        if not (found := next((folder / name for folder in folders if (folder / name).is_file()), None)):
            logger.warning("only the size of the %s dictionary is checked: put %s beside %s", role, name, path)
        elif _symbols(found) != ours.symbols:
            remedy = f"{adopt} If {found} is not the one that it was trained with, put that one beside it."
            raise UserError(f"this translator was trained with another {role} dictionary than the data's", remedy, path)


def _symbols(path: Path) -> list[str]:
    try:
        return Dictionary.load(str(path)).symbols
    except Exception as error:  # fairseq raises the bare class for a wrong encoding
        raise UserError("this is not a fairseq dictionary", "Put back the translator's own.", path) from error


def _kind(options: dict[str, Any], task: str, path: Path) -> str:
    architecture = options.get("arch") or options.get("_name")
    kind = ARCH_MODEL_NAME_REGISTRY.get(architecture)
    if kind not in ("transformer", "lstm") or task != "translation":
        remedy = "Give a `transformer` or an `lstm`, in any of its sizes, that was trained under `--task translation`."
        raise UserError(f"this checkpoint is of `--arch {architecture} --task {task}`", remedy, path)
    for name in filter(options.get, _UNSUPPORTED):
        raise _unsupported(f"--{name.replace('_', '-')}", path)
    if (activation := options.get("activation_fn", "relu")) not in utils.get_available_activation_fns():
        raise _unsupported(f"--activation-fn {activation}", path)
    return kind


def _unsupported(what: str, path: Path) -> UserError:
    remedy = "Translate the pivot captions with fairseq-interactive, and give them as [[translated_captions]]."
    return UserError(f"this translator has {what}, which the plugin cannot take over", remedy, path)


def _renamed(stock_weights: Weights) -> Weights:
    weights: Weights = {}
    for name, weight in stock_weights.items():
        if _DROPPED.search(name):
            continue
        for old, new in _RENAMED.items():
            name = re.sub(old, new, name)
        if "_attn.in_proj_" in name:  # older releases kept the three projections in one matrix
            weights |= {
                name.replace("in_proj_", f"{own}_proj."): part for own, part in zip("qkv", weight.chunk(3), strict=True)
            }
        else:
            weights[name] = weight
    return weights


def _stack(options: dict[str, Any], weights: Weights, side: str) -> Stack:
    """Where an old checkpoint lacks an option, the default is that of fairseq's base architecture."""
    learnt = weights.get(f"{side}.input.positions")
    positions = 0 if options.get("no_token_positional_embeddings") else Stack.positions
    return Stack(
        width=weights[f"{side}.embedding.weight"].size(1),
        layers=_count(weights, rf"{side}\.layers\.\d+\.fc1\.weight"),
        heads=int(options.get(f"{side}_attention_heads", 8)),
        inner_width=len(weights[f"{side}.layers.0.fc1.weight"]),
        dropout=float(options.get("dropout", 0.1)),
        attention_dropout=float(options.get("attention_dropout") or 0),
        activation_dropout=float(options.get("activation_dropout") or options.get("relu_dropout") or 0),
        activation=options.get("activation_fn", "relu"),
        normalize_before=bool(options.get(f"{side}_normalize_before")),
        normalize_output=f"{side}.layer_norm.weight" in weights,
        normalize_embedding=f"{side}.input.norm.weight" in weights,
        scale_embedding=not options.get("no_scale_embedding"),
        positions=positions if learnt is None else len(learnt) - FIRST_POSITION,
        learn_positions=learnt is not None,
    )


def _lstm_shapes(options: dict[str, Any], weights: Weights) -> list[Any]:
    def dropouts(side: str) -> Any:
        return {way: float(options.get(f"{side}_{way}", 0.1)) for way in ("dropout_in", "dropout_out")}

    encoder = LstmEncoderShape(
        embedding_width=weights["encoder.embedding.weight"].size(1),
        width=weights["encoder.lstm.weight_hh_l0"].size(1),
        layers=_count(weights, r"encoder\.lstm\.weight_hh_l\d+"),
        bidirectional="encoder.lstm.weight_hh_l0_reverse" in weights,
        **dropouts("encoder"),
    )
    decoder = LstmDecoderShape(
        embedding_width=weights["decoder.embedding.weight"].size(1),
        width=weights["decoder.layers.0.weight_hh"].size(1),
        output_width=weights["decoder.output.weight"].size(1),
        attends="decoder.attention.input_proj.weight" in weights,
        **dropouts("decoder"),
    )
    return [encoder, decoder]


def _count(weights: Weights, pattern: str) -> int:
    return sum(bool(re.fullmatch(pattern, name)) for name in weights)
