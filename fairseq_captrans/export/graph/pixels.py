"""The encoder `pixels` as a graph."""

import numpy as np
import onnx
from onnxscript import FLOAT, UINT8, script
from onnxscript import opset20 as op

from fairseq_captrans.export.graph.assembly import IR_VERSION
from fairseq_captrans.vision.pixels import GRID, PATCH, PixelEncoder

SIDE = GRID * PATCH
_CUT, _BY_REGION = np.array([GRID, PATCH, GRID, PATCH, 3]), np.array([GRID * GRID, -1])
_WHITE = np.full((SIDE, SIDE, 3), 255, np.uint8)
_PLACES = PixelEncoder().encode([_WHITE])[0].features[:, PATCH * PATCH * 3 :].astype(np.float32)


@script()
def _features(pixels: UINT8) -> FLOAT:
    ink = 1.0 - op.Cast(op.Reshape(pixels, _CUT), to=FLOAT.dtype) / 255.0
    patches = op.Reshape(op.Transpose(ink, perm=[0, 2, 1, 3, 4]), _BY_REGION)
    features = op.Concat(patches, _PLACES, axis=1)
    return features  # noqa: RET504 (it names the output)


def pixel_encoder() -> onnx.ModelProto:
    return _features.to_model_proto(
        input_types=[UINT8[SIDE, SIDE, 3]], output_types=[FLOAT[GRID * GRID, None]], ir_version=IR_VERSION
    )
