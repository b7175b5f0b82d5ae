"""fairseq's options of search, against fairseq's own generator on the same translator."""

from collections import Counter

import pytest
import torch
from fairseq import utils
from fairseq.dataclass.configs import GenerationConfig
from fairseq.tasks import FairseqTask
from omegaconf import OmegaConf

from fairseq_captrans import UserError
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.modules.network import attention_weights, shift_right
from fairseq_captrans.modules.symbols import BOS, EOS, PAD, UNK
from tests.helpers import opinionated


@pytest.fixture
def translator(system):
    built = system("attention_translator")
    opinionated(built.model.eval())
    with torch.no_grad():  # only fairseq would write the first two
        built.model.network.decoder.output.bias[[BOS, UNK, EOS]] = torch.tensor([-1e4, -1e4, 2.0])
    return built


def batch_of(built, rows):
    built.task.load_dataset("valid")
    dataset = built.task.dataset("valid")
    return dataset.collater([dataset[row] for row in range(rows)])


def generate(built, batch, models=None, prefix_tokens=None, **options):
    models = models or [built.model.eval()]
    generator = built.task.build_generator(models, GenerationConfig(**{"max_len_b": 8} | options))
    return generator.generate(models, batch, prefix_tokens=prefix_tokens)


def by_fairseq(built, batch, prefix_tokens=None, **options):
    generator = FairseqTask.build_generator(built.task, [built.model], GenerationConfig(**{"max_len_b": 8} | options))
    if block := generator.repeat_ngram_blocker:  # on a CPU it takes the padding for the latest tokens, and bans nothing
        block.register_forward_pre_hook(lambda _, given: (given[0][:, : given[-1] + 1], *given[1:]))
    return generator.generate([built.model], batch, prefix_tokens=prefix_tokens)


def tokens(results):
    return [[hypothesis["tokens"].tolist() for hypothesis in row] for row in results]


def scores(results):
    return [score for row in results for hypothesis in row for score in hypothesis["positional_scores"].tolist()]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 2.0},
        {"no_repeat_ngram_size": 2, "min_len": 6},
        {"diverse_beam_groups": 2},
        {"diverse_beam_groups": 4, "diverse_beam_strength": 2.0},
        {"diversity_rate": 0.7},
        {"prefix_size": 2},
    ],
    ids=str,
)
def test_an_option_gives_fairseqs_hypotheses_and_scores(translator, options):
    batch = batch_of(translator, 12)
    prefixes = batch["target"][:, :2].clone() if "prefix_size" in options else None
    if prefixes is not None:
        prefixes[prefixes == UNK] = UNK + 1
        prefixes[::3, 1] = PAD
    ours = generate(translator, batch, prefix_tokens=prefixes, beam=4, **options)
    theirs = by_fairseq(translator, batch, prefixes, beam=4, **options)
    assert (
        tokens(ours) == tokens(theirs) != tokens(generate(translator, batch, beam=4, min_len=options.get("min_len", 1)))
    )
    assert scores(ours) == pytest.approx(scores(theirs), abs=1e-3)


@pytest.mark.parametrize("options", [{"temperature": 0.3}, {"sampling_topk": 3}, {"sampling_topp": 0.3}], ids=str)
def test_samples_come_as_often_as_fairseqs_and_have_their_scores(translator, options):
    batch, options = batch_of(translator, 1), options | {"sampling": True, "max_len_b": 2}
    [ours], copies = generate(translator, batch, beam=1500, **options), translator.task.dataset("valid")
    copies = copies.collater([copies[0]] * 50)  # fairseq's beam is no wider than the vocabulary
    theirs = [found for row in by_fairseq(translator, copies, beam=30, **options) for found in row]
    counts = [Counter(map(tuple, tokens([found])[0])) for found in (ours, theirs)]
    assert (len(ours), len(counts[0]) > 3) == (1500, True)
    for sentence in counts[0] | counts[1]:
        one, other = counts[0][sentence], counts[1][sentence]
        assert abs(one - other) <= 4 * (one + other) ** 0.5
    known = {tuple(found["tokens"].tolist()): float(found["score"]) for found in theirs}
    best = ours[0]
    assert best["score"] == pytest.approx(known[tuple(best["tokens"].tolist())], abs=1e-4)


def test_samples_depend_on_the_seed_and_the_photo_but_not_on_the_batch(system):
    def sampled(rows, flags=""):
        built = system("pivot_captioner", flags)
        return tokens(generate(built, batch_of(built, rows), beam=2, sampling=True, min_len=6, no_repeat_ngram_size=1))

    together = sampled(6)
    assert sampled(2) == together[:2] != sampled(2, "--seed 2")
    assert len({tuple(sample) for row in together for sample in row}) == 12
    assert all(len(set(sample)) == len(sample) > 6 for row in together for sample in row)


@pytest.mark.parametrize("flags", ["", "--pivots 3"])
def test_a_prefix_may_be_a_whole_reference_with_unknown_words(system, flags):
    built = system("pivot_captioner", flags)
    batch = batch_of(built, 5)
    batch["target"][:, 1] = UNK
    found = generate(built, batch, prefix_tokens=batch["target"], max_len_b=40, no_repeat_ngram_size=1)
    assert tokens(found) == [[utils.strip_pad(reference, PAD).tolist()] for reference in batch["target"]]


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_a_translators_alignments_are_what_fairseq_makes_of_its_attention(translator, kind):
    batch = batch_of(translator, 4)
    (source, lengths, _), extract = tensors(batch), getattr(utils, f"extract_{kind}_alignment")
    for row, hypotheses in enumerate(generate(translator, batch, beam=2, print_alignment=kind)):
        for found in hypotheses:
            trace = translator.model.network.follow(source[[row]], lengths[[row]], found["tokens"][None])
            expected = extract(attention_weights(trace)[0].detach(), source[row], found["tokens"], PAD, EOS)
            numbers = [[float(number) for part in one for number in part] for one in (found["alignment"], expected)]
            assert numbers[0] == pytest.approx(numbers[1], abs=1e-4)


def test_fairseqs_generator_aligns_a_translator_as_ours_does_though_it_pads_on_the_left(translator):
    batch = batch_of(translator, 4)
    source, lengths, _ = tensors(batch)
    source[0, -4:], lengths[0] = torch.tensor([EOS, PAD, PAD, PAD]), source.size(1) - 3
    ours = generate(translator, batch, beam=2, print_alignment="hard")
    source.copy_(utils.convert_padding_direction(source, PAD, right_to_left=True))
    translator.model.prepare_for_inference_(OmegaConf.create({"generation": {"print_alignment": "hard"}}))
    theirs = by_fairseq(translator, batch, beam=2, print_alignment="hard")
    assert [[one["alignment"] for one in row] for row in theirs] == [[one["alignment"] for one in row] for row in ours]


@pytest.mark.parametrize("arch", ["attention_captioner", "pivot_captioner", "dual_attention_captioner"])
def test_a_captions_tokens_are_aligned_with_regions(system, arch):
    built = system(arch)
    batch = batch_of(built, 2)
    soft, hard = (generate(built, batch, beam=2, print_alignment=kind)[1][1] for kind in ("soft", "hard"))
    weights = torch.tensor([[float(weight) for weight in token] for token in soft["alignment"]])
    assert weights.shape == (len(soft["tokens"]), tensors(batch)[1][1])
    assert weights.sum(dim=1).tolist() == pytest.approx([1] * len(weights), abs=1e-3)
    assert [weights[token, region] for region, token in hard["alignment"]] == list(weights[:-1].amax(dim=1))


def test_an_ensembles_weights_weigh_its_probabilities(system):
    built, other = (system("attention_captioner", "--ensemble-weights 3,1") for _ in range(2))
    models, batch = [built.model.eval(), opinionated(other.model.eval())], batch_of(built, 1)
    [[best]] = generate(built, batch, models, beam=1)
    target = best["tokens"][None]
    first, second = (model.logits(*tensors(batch)[:2], shift_right(target)).softmax(dim=2) for model in models)
    expected = (0.75 * first + 0.25 * second).gather(2, target[:, :, None]).log().flatten()
    assert best["positional_scores"].tolist() == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        ("", {"beam": 0}, "--beam cannot be 0"),
        ("", {"temperature": 0.0}, "--temperature cannot be 0"),
        ("", {"sampling_topk": 5}, "--sampling-topk needs --sampling"),
        ("", {"sampling": True, "sampling_topp": 1.5}, "--sampling-topp cannot be 1.5"),
        ("", {"sampling": True, "diversity_rate": 1.0}, "--sampling and --diversity-rate exclude"),
        ("", {"diverse_beam_groups": 2}, "Make --beam a multiple of --diverse-beam-groups"),
        ("", {"max_len_a": 1}, "--max-len-a does not apply"),
        ("", {"prefix_size": 1}, "fairseq-interactive has no references"),
        ("", {"print_alignment": "soft"}, "fairseq-interactive cannot print soft"),
        ("--pivots 2", {}, "writes no pivot sentence"),
        ("--ensemble-weights 1,2", {}, "one weight for each model"),
        ("--ensemble-weights 0", {}, "weight cannot be 0"),
        ("--ensemble-weights 1:2", {}, "with commas"),
        ("--ensemble-weights 1", {"score_reference": True}, "does not apply to --score-reference"),
    ],
)
def test_what_cannot_be_honoured_is_refused(system, flags, options, message):
    with pytest.raises(UserError, match=message):
        built = system("attention_translator", flags)
        generate(built, {"net_input": batch_of(built, 1)["net_input"]}, **options)
