"""From a run to a bundle: all that captioning needs, and no photo or caption."""

from __future__ import annotations

import shutil
from itertools import product
from pathlib import Path

from fairseq_captrans.decoding.options import Search
from fairseq_captrans.evaluation.held_out import Evaluation, find_data
from fairseq_captrans.evaluation.kept_evaluations import evaluate_run
from fairseq_captrans.export.model_card import model_card
from fairseq_captrans.export.with_encoder import add_encoder, holds_only_the_encoder
from fairseq_captrans.inference.loading import load_as_trained
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.stored import bundle, seen_photos
from fairseq_captrans.stored import manifest as data_manifest
from fairseq_captrans.stored.run_folder import origins_of
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest, replacing_folder
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoder_names import source_of


def export(run: Path, output: Path, *, data_path: Path | None = None, with_encoder: bool = False) -> None:
    if bundle.is_bundle(run):
        if not with_encoder:
            raise UserError("this is a bundle already", "Copy the folder as it is.", run)
        _copy_with_encoder(run, output)
        return
    trained = load_as_trained(run)
    encoder = trained.model.cfg.feature_encoder
    with replacing_folder(output, _own_files, "captrans export") as folder:
        if with_encoder:
            add_encoder(encoder, folder)
        for name in trained.text.manifest.text_files():
            shutil.copyfile(trained.text.path / name, folder / name)
        bundle.save_weights(trained.model, folder)
        if (seen := seen_photos.seen_by(run)).digests:
            seen.write(folder)
        card = model_card(trained, origins_of(run), evaluations_for_card(run, trained, data_path, trained.languages))
        (folder / bundle.CARD).write_text(card, encoding="utf-8")
        bundle.Bundle(
            model=trained.config,
            encoder={"name": encoder, **source_of(encoder)._asdict()},
            card_digest=file_digest(folder / bundle.CARD),
        ).write(folder)


def _copy_with_encoder(source: Path, output: Path) -> None:
    encoder = load_as_trained(source).feature_encoder
    with replacing_folder(output, _own_files, "captrans export") as folder:
        add_encoder(encoder, folder)
        for name in (_own_files(source) | {bundle.CARD}) - {bundle.ENCODER}:
            if (source / name).exists():
                shutil.copyfile(source / name, folder / name)


def evaluations_for_card(
    run: Path, trained: TrainedModel, data_path: Path | None, languages: list[str]
) -> dict[str, Evaluation]:
    """By held-out set, and by language too if there are several."""
    try:
        data, found = find_data(data_path, trained.data), {}
        for manifest, language in product(data_manifest.read_manifest(data).each_target(), languages):
            search = Search(language=None if len(trained.languages) == 1 else language)
            for split in (name for name in manifest.held_out_sets() if language in manifest.tables[name].languages):
                label = f"{split}, {language}" if len(languages) > 1 else split
                found[label] = evaluate_run(run, split, data_path=data, search=search)
        return found
    except UserError as error:
        if data_path:
            raise
        say(f"warning: the model card will have no scores: {error}")
        return {}


def _own_files(folder: Path) -> set[str]:
    """Of an earlier export. A card that someone has edited is theirs."""
    if not bundle.is_bundle(folder):
        return set()
    manifest = data_manifest.read_manifest(folder)
    own = {bundle.RECORD, bundle.WEIGHTS, seen_photos.FILE_NAME, *manifest.text_files()}
    if holds_only_the_encoder(manifest.encoder, folder):
        own.add(bundle.ENCODER)
    card = folder / bundle.CARD
    return (
        own | {bundle.CARD} if card.is_file() and file_digest(card) == bundle.read_bundle(folder).card_digest else own
    )
