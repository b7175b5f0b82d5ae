"""torchvision's Faster R-CNN as an encoder, after Anderson et al. (2018)."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.old_weights import explain_old_format
from fairseq_captrans.vision.detector import REGIONS, Detector
from fairseq_captrans.vision.pretrained import downloading, require
from fairseq_captrans.vision.weights_file import find_weights

PROPOSALS = 300
MOST_OVERLAP = 0.3  # of two regions of one class

_RESNETS_BY_BLOCKS = {6: "resnet50", 23: "resnet101", 36: "resnet152"}  # in the third stage
_REMEDY = (
    "Give the state dict of a torchvision Faster R-CNN with a ResNet-50, -101 or -152 and a feature pyramid: "
    "torch.save(model.state_dict(), FILE). The features of other detectors can be imported: --encoder bottom-up."
)


class FasterRcnnEncoder(Detector):
    """Width 1,024: what the box head makes of each chosen proposal."""

    def __init__(self, name: str) -> None:
        digest = name.partition("@")[2]
        weights = find_weights(digest) if digest else None
        detection = require("torchvision").models.detection
        if weights is None:
            with downloading("Faster R-CNN", "download.pytorch.org"):
                model = detection.fasterrcnn_resnet50_fpn_v2(weights="COCO_V1", progress=False)
        else:
            model = _from_file(weights)
        super().__init__(model)

    def _detect(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        model, heads = self._model, self._model.roi_heads
        images, _ = model.transform([pixels / 255])
        maps = model.backbone(images.tensors)
        proposals = model.rpn(images, maps)[0][0][:PROPOSALS]  # the likeliest come first
        features = heads.box_head(heads.box_roi_pool(maps, [proposals], images.image_sizes))
        logits, _ = heads.box_predictor(features)
        chosen = choose_regions(proposals, logits.softmax(dim=1)[:, 1:])  # the first class is the background
        height, width = images.image_sizes[0]
        return features[chosen], proposals[chosen] / proposals.new_tensor([width, height, width, height])


def choose_regions(boxes: Tensor, probabilities: Tensor) -> Tensor:
    """Indices by confidence. A box that repeats a likelier one of its class is taken only to make up the number."""
    from torchvision.ops import batched_nms

    confidence, classes = probabilities.max(dim=1)
    confidence[batched_nms(boxes, confidence, classes, MOST_OVERLAP)] += 1
    return confidence.argsort(descending=True, stable=True)[:REGIONS]


def _from_file(path: Path) -> torch.nn.Module:
    """The weights tell the architecture: the version of the heads, the ResNet's depth and the number of classes."""
    from torchvision.models import detection

    state = _read_state(path)
    try:
        classes = len(state["roi_heads.box_predictor.cls_score.weight"])
        if "roi_heads.box_head.fc6.weight" in state:
            blocks = len({key.split(".")[3] for key in state if key.startswith("backbone.body.layer3.")})
            name = _RESNETS_BY_BLOCKS.get(blocks, "resnet50")
            backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name=name, weights=None)
            model = detection.FasterRCNN(backbone, classes)
        else:
            model = detection.fasterrcnn_resnet50_fpn_v2(weights=None, num_classes=classes)
        model.load_state_dict(state)
    except (KeyError, TypeError, RuntimeError) as error:
        detail = f"there is no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise UserError(f"these weights do not fit Faster R-CNN ({detail})", _REMEDY, path) from error
    return model


def _read_state(path: Path) -> dict[str, Tensor]:
    state: Any
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # by content, as a download's name may be a hash
        if is_safetensors:
            from safetensors.torch import load_file

            state = load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):  # torchvision's trainer saves its flags
                state = torch.load(path, map_location="cpu", weights_only=True)
        state = next((state[key] for key in ("model", "state_dict", "model_state_dict") if key in state), state)
        return {key.removeprefix("module."): value for key, value in state.items()}
    except Exception as error:  # a damaged file raises whatever its reader does
        explain_old_format(error, path)
        detail = "loading it could run code" if "weights_only" in str(error) else first_line(error)
        raise UserError(f"this is not a file of plain weights ({detail})", _REMEDY, path) from error
