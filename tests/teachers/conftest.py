import pytest
import torch


@pytest.fixture
def unsaturated_sums(monkeypatch):
    """Without VNNI, oneDNN's int8 sums saturate at 16 bits. A real model bears that, and a tiny random one does not."""
    if torch.cpu._is_avx2_supported() and not torch.cpu._is_vnni_supported():
        ctranslate2 = pytest.importorskip("ctranslate2")
        load = ctranslate2.Translator
        exact = {"compute_type": "float32"}  # the weights are still the converted int8 ones
        monkeypatch.setattr(ctranslate2, "Translator", lambda folder, **options: load(folder, **options | exact))
