import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairseq_captrans import Captioner, UserError
from fairseq_captrans.vision.pixels import PixelEncoder
from tests.helpers import STORED

PHOTO = STORED / "test-0000.png"


@pytest.fixture(scope="module")
def captioner():
    return Captioner.load(STORED / "run")


def features_of(image):
    return PixelEncoder().encode([PixelEncoder().resize(image.convert("RGB"))])[0].features


@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_paths_pictures_and_features_may_be_mixed(captioner, batch_size):
    image, other = Image.open(PHOTO), Image.new("RGBA", (40, 30), "blue")
    array = features_of(image)
    given = [PHOTO, other, array, str(PHOTO), image, features_of(other).astype(float), torch.tensor(array), image]
    one, two = captioner.caption([PHOTO])[0], captioner.caption([other])[0]
    assert one.score != pytest.approx(two.score, abs=1e-3)
    scores = [result.score for result in captioner.caption(iter(given), batch_size=batch_size)]
    assert scores == pytest.approx([expected.score for expected in (one, two, one, one, one, two, one, one)], abs=1e-3)


def test_bytes_open_files_and_pixels_give_what_the_path_gives(captioner):
    image, just_saved = Image.open(PHOTO).convert("RGB"), io.BytesIO()
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(just_saved, "PNG", exif=exif)
    pixels = np.array(image)
    arrays = [pixels, pixels / 255, np.array(image.convert("RGBA")), torch.tensor(pixels).permute(2, 0, 1)]
    with PHOTO.open("rb") as file:
        results = captioner.caption(
            [PHOTO, PHOTO.read_bytes(), memoryview(PHOTO.read_bytes()), file, just_saved, *arrays]
        )
        assert not file.closed
    assert [result.score for result in results] == pytest.approx([results[0].score] * 9, abs=1e-4)
    grey = image.convert("L")
    assert captioner.caption([np.array(grey)]) == captioner.caption([grey])
    assert len(captioner.caption(np.stack([pixels] * 2))) == len(captioner.caption(np.zeros((2, 16, 200)))) == 2


def test_files_and_pixels_that_could_be_misread_are_refused(captioner):
    with PHOTO.open() as text, PHOTO.open("rb") as closed:
        closed.close()
        wrong = {
            "open as text": text,
            "closed file": closed,
            "not a picture": b"dog.jpg",
            "float64 from 255 to 255": np.full((8, 8, 3), 255.0),
            "float64 from -1 to -1": -np.ones((8, 8, 3)),
            "uint16": np.zeros((8, 8, 3), np.uint16),
            "shape (1, 8, 8, 3)": np.zeros((1, 8, 8, 3), np.uint8),
        }
        for cause, (_, outcome) in zip(wrong, captioner.stream(wrong.values()), strict=True):
            assert cause in outcome.problem


def test_a_result_has_its_rivals_and_on_request_its_attention(captioner):
    [plain], [result] = captioner.caption([PHOTO]), captioner.caption([PHOTO], beam_size=4, attention=True)
    assert plain.attention is None
    assert result.n_best[0] == (result.caption, result.score)
    assert len({candidate.caption for candidate in result.n_best}) == 4
    assert list(result.n_best) == sorted(result.n_best, key=lambda candidate: -candidate.score)
    assert result.attention.to_regions.shape == (len(result.attention.tokens), 16)


def test_what_is_no_photo_is_told_apart_and_the_rest_are_captioned(captioner):
    wrong = [np.zeros((32, 32, 5), np.uint8), np.zeros((16, 7)), np.full((16, 200), np.nan), Image.new("L", (0, 0))]
    results = list(captioner.stream([*wrong, "gone.png", PHOTO]))
    assert [isinstance(outcome, UserError) for _, outcome in results] == [True] * 5 + [False]
    assert "(height, width, 3)" in str(results[0][1])
    assert results[-1][0] is PHOTO
    pixels = np.zeros((9, 9, 3)), torch.zeros(3, 9, 9, dtype=torch.uint8)
    for one in (PHOTO, Image.open(PHOTO), np.zeros((16, 200)), b"", io.BytesIO(), *pixels):
        with pytest.raises(TypeError, match="list of photos"):
            captioner.caption(one)


@pytest.mark.slow
def test_loading_and_captioning_print_nothing_and_leave_the_callers_state_alone():
    program = f"""
import logging, os, random, sys, warnings, numpy, torch

def state():
    root = logging.getLogger()
    seeds = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(), sys.excepthook
    return seeds, modes, root.level, list(root.handlers), list(sys.path), os.getcwd()

before = state()
from fairseq_captrans import Captioner
Captioner.load({str(STORED / "run")!r}).caption([{str(PHOTO)!r}])
assert state() == before
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
