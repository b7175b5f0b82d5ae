"""Which of a run's parts are Transformers, and the preset that follows from that."""

from __future__ import annotations

from dataclasses import replace

from fairseq_captrans.recipes.flags import UserFlags
from fairseq_captrans.recipes.options import Options
from fairseq_captrans.recipes.presets import Preset
from fairseq_captrans.stored.manifest import CAPTIONS_OF, Manifest

# By method, the tables that count. Translated captions do not: drafts may only repeat the few real ones.
_CAPTIONS_LEARNT = {
    "monolingual": ("triplets", CAPTIONS_OF["target"]),
    "auto": ("triplets", *CAPTIONS_OF.values()),
}
# A command with one of these names the network, or may fit a recurrent one alone.
_OWN_CAPTIONER = {
    "arch",
    "captioner-checkpoint",
    "captioner-dim",
    "captioner-network",
    "captioner-query-new-state",
    "finetune-from-model",
    "restore-file",
    "start-from",
}


def for_its_networks(
    preset: Preset, user: UserFlags, method: str, manifest: Manifest, old_captioner: str | None
) -> Preset:
    """Unless the user's flags settle the captioner, the model of --from does; or without one, the amount of data."""
    for part in filter(user.asks_for_transformer, preset.for_transformers):
        preset = replace(preset, **preset.for_transformers[part])
    if _OWN_CAPTIONER & user.named() or "captioner" not in preset.for_transformers:
        return preset
    if old_captioner == "transformer" or (
        not old_captioner and 0 < _captions(method, manifest) < preset.transformer_below
    ):
        preset = replace(preset, **preset.for_transformers["captioner"])
        return replace(preset, captioner_shape=preset.captioner_shape | Options(captioner_network="transformer"))
    return preset


def _captions(method: str, manifest: Manifest) -> int:
    return sum(map(manifest.rows, _CAPTIONS_LEARNT.get(method, ())))
