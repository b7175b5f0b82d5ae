"""Caption photos with a folder from `captrans export RUN -o DIR --format onnx`.

    pip install onnxruntime numpy Pillow
    python caption.py DIR PHOTO...

Prints each photo's path, a tab, and its caption.
"""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it must be set before the import
import onnxruntime

onnxruntime.disable_telemetry_events()

FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"]
ORIENTATION = 0x0112  # the EXIF tag. Its values from 2 to 8 ask for these turns:
TURNS = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"]


class Captioner:
    def __init__(self, folder: Path) -> None:
        self.record = json.loads((folder / "onnx.json").read_text(encoding="utf-8"))
        if self.record["version"] != 1:
            raise ValueError("a newer release wrote this folder: use the caption.py in it")
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads leave the cores free
        self.encoder = onnxruntime.InferenceSession(folder / "encoder.onnx", options, ["CPUExecutionProvider"])
        self.search = onnxruntime.InferenceSession(folder / "search.onnx", options, ["CPUExecutionProvider"])

    def caption(self, path: str) -> str:
        [features] = self.encoder.run(["features"], {"pixels": self.pixels(path)})
        options = {name: np.array(value) for name, value in self.record["search"].items()}
        [tokens] = self.search.run(["tokens"], {"features": features, **options})
        text = " ".join(self.record["caption"]["tokens"][token] for token in tokens[0])
        for pattern, replacement in self.record["caption"]["rules"]:  # join subwords, add a capital and a full stop
            text = re.sub(pattern, replacement, text)
        return text

    def pixels(self, path: str) -> np.ndarray:
        """The photo upright, on white, and squeezed to the encoder's size: RGB bytes (height, width, 3)."""
        with Image.open(path, formats=FORMATS) as image:
            image.draft(None, (self.record["least_side"],) * 2)  # a large JPEG is decoded at a fraction of its size
            image.load()
            try:
                orientation = image.getexif().get(ORIENTATION)
            except Exception:  # a viewer shows a photo with faulty EXIF data unturned
                orientation = None
        if orientation in range(2, 9):
            image = image.transpose(Image.Transpose[TURNS[orientation - 2]])
        if image.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits: save it with 8 or 16")
        if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey at 255
            image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        resample = Image.Resampling[self.record["resample"].upper()]
        return np.asarray(image.convert("RGB").resize(self.record["photo_size"], resample))


def main(folder: str, photos: list[str]) -> int:
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    Image.MAX_IMAGE_PIXELS = 256_000_000  # phones take up to 200 million, which Pillow would refuse
    try:
        captioner = Captioner(Path(folder))
    except Exception as error:
        print(f"{folder}: cannot open this as an ONNX folder ({error})", file=sys.stderr)
        return 2
    status = 0
    for photo in photos:
        try:
            print(photo, captioner.caption(photo), sep="\t", flush=True)
        except Exception as error:  # a damaged photo raises whatever its decoder does
            remedy = "Give a whole JPEG or PNG. `captrans caption` also reads HEIC."
            print(f"{photo}: cannot caption this photo ({error}). {remedy}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]) if len(sys.argv) > 2 else __doc__)
