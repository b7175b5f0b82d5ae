import pytest

from fairseq_captrans.corpus.names import PhotoIndex
from fairseq_captrans.errors import UserError

NAMES = ["all/train/1.jpg", "all/val/1.jpg", "all/cafe\u0301.JPG", "all/v1.2.png"]


@pytest.mark.parametrize(
    ("written", "place"),
    [("val/1.jpg", 1), ("C:\\x\\train\\1.jpg", 0), ("café.jpg#3", 2), ("v1.2", 3), ("v1.2.jpg", None), ("2.jpg", None)],
)
def test_a_name_finds_its_photo(written, place):
    assert PhotoIndex(NAMES).find(written) == place


def test_namesakes_are_refused_unless_they_are_the_same_photo():
    with pytest.raises(UserError, match=r"all/train/1\.jpg, all/val/1\.jpg"):
        PhotoIndex(NAMES).find("1.jpg")
    assert PhotoIndex(NAMES, lambda place: "one digest").find("1.jpg") == 0
