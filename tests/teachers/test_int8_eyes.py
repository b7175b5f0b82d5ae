import pytest
import torch

from fairseq_captrans.teachers.int8_eyes import speed_up_eyes

transformers = pytest.importorskip("transformers")
pytest.importorskip("onnxruntime")


@pytest.mark.slow
@torch.no_grad()
def test_the_int8_tower_sees_what_the_exact_one_sees():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    eyes = sizes | {"image_size": 64, "patch_size": 16, "initializer_range": 0.1}
    text = sizes | {"model_type": "llama", "vocab_size": 16, "num_key_value_heads": 4}
    config = transformers.Idefics3Config(vision_config=eyes, text_config=text, pad_token_id=0, image_token_id=1)
    model = transformers.Idefics3ForConditionalGeneration(config).eval()
    tower, pixels = model.model.vision_model, torch.rand(3, 3, 64, 64) * 2 - 1
    for weight in tower.encoder.parameters():
        weight.add_(torch.randn_like(weight) / 10)

    exact = tower(pixels).last_hidden_state
    speed_up_eyes(model, "a tiny model")
    assert not list(tower.encoder.parameters())
    assert torch.cosine_similarity(tower(pixels).last_hidden_state, exact, dim=-1).min() > 0.99
