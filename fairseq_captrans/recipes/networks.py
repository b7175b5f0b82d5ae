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
    has_few_captions = 0 < sum(map(manifest.rows, _CAPTIONS_LEARNT.get(method, ()))) < preset.transformer_below
    is_transformer = old_captioner == "transformer" if old_captioner else has_few_captions
    if not is_transformer or _OWN_CAPTIONER & user.named() or "captioner" not in preset.for_transformers:
        return preset
    preset = replace(preset, **preset.for_transformers["captioner"])
    return replace(preset, captioner_shape=preset.captioner_shape | Options(captioner_network="transformer"))
