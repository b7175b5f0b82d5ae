import pytest
import torch

from fairseq_captrans.teachers import searches
from fairseq_captrans.teachers.hub_translator import HubTranslator
from fairseq_captrans.teachers.searches import Int8Search, PlainSearch, load_network
from tests.teachers.tiny_translators import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
@pytest.mark.usefixtures("unsaturated_sums")
def test_a_score_is_the_mean_over_the_chosen_tokens_of_a_sentence_alone(tmp_path, monkeypatch, family):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    build, opening_tokens = FAMILIES[family]
    translator = HubTranslator(build(tmp_path), ["en", "de"])
    files, tokenizer, opening = translator.files, translator.tokenizer, translator.directions.opening
    assert [tokenizer._convert_id_to_token(token) for token in opening] == opening_tokens

    model, sources = load_network(files).cpu(), [translator.source_ids(text) for text in ("a dog.", "two cats sleep.")]
    for search, tolerance in [(PlainSearch, 1e-4), (Int8Search, 0.05)][: 1 + searches.runs_in_int8(files.config)]:
        for beam_size in (1, 2):
            found = search(files, tokenizer, opening, beam_size)(sources, 4)
            for source, (tokens, score) in zip(sources, found, strict=True):
                logits = model(torch.tensor([source]), decoder_input_ids=torch.tensor([opening + tokens])).logits
                chosen = logits[0, len(opening) - 1 : -1].log_softmax(dim=1)[range(len(tokens)), tokens]
                assert score == pytest.approx(chosen.mean().item(), abs=tolerance), (search, beam_size)
                assert len(tokens) == 4 or tokens[-1] == tokenizer.eos_token_id
