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
# A command with one of these may fit a recurrent captioner alone.
_OWN_CAPTIONER = {
    "arch",
    "captioner-checkpoint",
    "captioner-dim",
    "captioner-query-new-state",
    "finetune-from-model",
    "restore-file",
    "start-from",
}


def for_its_networks(
    preset: Preset, user: UserFlags, method: str, manifest: Manifest, old_captioner: str | None
) -> Preset:
    """The user's word prevails, then the network of the model of --from, and then the amount of data."""
    for part in (part for part in preset.for_transformers if user.network_of(part) == "transformer"):
        preset = replace(preset, **preset.for_transformers[part])
    if user.network_of("captioner") or "captioner" not in preset.for_transformers:
        return preset
    if old_captioner == "transformer" or (not old_captioner and _has_few_captions(preset, user, method, manifest)):
        preset = replace(preset, **preset.for_transformers["captioner"])
        return replace(preset, captioner_shape=preset.captioner_shape | Options(captioner_network="transformer"))
    return preset


def _has_few_captions(preset: Preset, user: UserFlags, method: str, manifest: Manifest) -> bool:
    captions = sum(map(manifest.rows, _CAPTIONS_LEARNT.get(method, ())))
    return 0 < captions < preset.transformer_below and _OWN_CAPTIONER.isdisjoint(user.named())
