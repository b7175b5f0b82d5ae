"""Opening the model of a run, a bundle or an ONNX folder. Importing this does not load torch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_captrans.inference.portable import PortableModel
from fairseq_captrans.stored import bundle, manifest, onnx_folder
from fairseq_captrans.stored.damage import damaged
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, locate_data, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest
from fairseq_captrans.support.quiet import quiet_fairseq
from fairseq_captrans.tasks.registration import register
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision import carried

if TYPE_CHECKING:
    from fairseq_captrans.data.folder import DataFolder
    from fairseq_captrans.inference.trained import TrainedModel
    from fairseq_captrans.models.base import CaptransModel


def load_any_model(folder: Path, language: str | None = None, *, preferred: str = "") -> TrainedModel | PortableModel:
    """For captioning, which an ONNX folder can do too."""
    if not onnx_folder.is_onnx_folder(folder):
        return load_model(folder, language, preferred=preferred)
    portable = PortableModel(folder)
    manifest.chosen_language(language, [portable.language], folder)
    return portable


def load_model(
    folder: Path, language: str | None = None, *, preferred: str = "", or_translator: bool = False
) -> TrainedModel:
    """`folder` is a run, a bundle, or the `--save-dir` of `fairseq-train` while its data is in place.

    Of several targets it writes `language`; by default `preferred` or a variety of it, and failing that the first.
    """
    trained = load_as_trained(folder, or_translator=or_translator)
    from fairseq_captrans.models.targets import choose_target

    alike = [code for code in trained.languages if base_language(code) == base_language(preferred)]
    language = language or min(alike, key=lambda code: code.lower() != preferred.lower(), default=None)
    text = trained.text.targets.get(manifest.chosen_language(language, trained.languages, folder), trained.text)
    choose_target(trained.model, text)
    return replace(trained, text=text)


def load_as_trained(folder: Path, *, or_translator: bool = False) -> TrainedModel:
    """For saving its weights elsewhere: a model of several targets has them all, and so cannot search."""
    onnx_folder.refuse(folder)
    from fairseq_captrans.inference.trained import TrainedModel
    from fairseq_captrans.support.hardware import best_device

    weights, data, subsets = weights_file(folder), None, "valid"
    with quiet_fairseq():
        register()
        from fairseq_captrans.models.checkpoints import read_checkpoint

        if bundle.is_bundle(folder):
            model, text = _build(bundle.read_bundle(folder).model, folder)
            with _naming_the_dictionary(text):
                bundle.load_weights(model, folder)
            carried.offer(text.manifest.encoder, folder / bundle.ENCODER)
        else:
            checkpoint, record = read_checkpoint(weights), read_run_record(folder)
            data = Path(record.data if record else checkpoint.cfg["task"]["data"])
            model, text = _build(checkpoint.cfg["model"], folder if (folder / manifest.FILE_NAME).exists() else data)
            with _naming_the_dictionary(text):
                model.load_state_dict(checkpoint.weights)
            subsets = checkpoint.cfg.get("dataset", {}).get("valid_subset", subsets)
            data = locate_data(folder, data, record.data_fingerprint if record else text.manifest.fingerprint)

    stream = model.stream(model.cfg)
    if not (stream.reads_photos or or_translator):
        raise UserError("this model is a translator, and reads no photos", "Decode it with fairseq-generate.", folder)
    device = best_device()
    model.to(device).freeze()
    return TrainedModel(model, text, stream.writes, device, data, chosen_on=subsets.partition(",")[0])


def weights_file(folder: Path) -> Path:
    if (folder / onnx_folder.SEARCH).is_file():
        return folder / onnx_folder.SEARCH
    if bundle.is_bundle(folder):
        for name in (bundle.WEIGHTS, manifest.FILE_NAME):
            if not (folder / name).is_file():
                raise UserError(f"this bundle lacks its {name}", "Copy the whole folder again.", folder)
        return folder / bundle.WEIGHTS
    if (folder / BEST_CHECKPOINT).is_file():
        return folder / BEST_CHECKPOINT
    if read_run_record(folder):
        raise UserError("this run is not finished", "Repeat its `captrans train` command to go on.", folder)
    remedy = "Give a folder that `captrans train` or `captrans export` wrote."
    raise UserError(f"there is no {BEST_CHECKPOINT} here, and no {bundle.RECORD}", remedy, folder)


def model_encoder(folder: Path) -> str:
    """The name of the encoder whose features it reads."""
    if onnx_folder.is_onnx_folder(folder):
        return onnx_folder.read_onnx_folder(folder).encoder
    return manifest.read_manifest(folder).encoder


def model_digest(folder: Path) -> str:
    return file_digest(weights_file(folder))


@contextmanager
def _naming_the_dictionary(text: DataFolder) -> Iterator[None]:
    from fairseq_captrans.models.base import OtherDictionary

    try:
        yield
    except OtherDictionary as error:
        path = text.path / manifest.dictionary_file(text.manifest.language(error.role))
        raise damaged(path, f"the model was trained with another {error.role} dictionary") from error


def _build(config: dict[str, Any], dictionaries: Path) -> tuple[CaptransModel, DataFolder]:
    import torch
    from omegaconf import OmegaConf

    from fairseq_captrans.tasks.config import TaskConfig
    from fairseq_captrans.tasks.triplet_pair_caption import TripletPairCaptionTask

    task = TripletPairCaptionTask(TaskConfig(data=str(dictionaries), path=None))
    with torch.random.fork_rng(devices=[]):  # building a model draws its first weights
        return task.build_model(OmegaConf.create(config), from_checkpoint=True), task.data
