import shutil

import pytest
import torch
from omegaconf import OmegaConf

from fairseq_captrans.errors import UserError
from tests.helpers import same_weights


def save(part, path):
    torch.save(
        {"cfg": OmegaConf.to_container(part.cfg, resolve=True, enum_to_str=True), "model": part.model.state_dict()},
        path,
    )
    return path


def test_the_joint_model_takes_the_weights_and_the_shapes_of_its_parts(system, tmp_path):
    captioner = system("attention_captioner", "--captioner-dim 12 --captioner-tie-embeddings")
    translator = system("attention_translator", "--translator-dim 20 --translator-query-new-state")
    files = save(captioner, tmp_path / "c.pt"), save(translator, tmp_path / "t.pt")
    joint = system(flags="--captioner-checkpoint {} --translator-checkpoint {}".format(*files))
    assert same_weights(joint.model.captioner.state_dict(), captioner.model.captioner.state_dict())
    assert same_weights(joint.model.translator.state_dict(), translator.model.translator.state_dict())
    assert joint.cfg.model.captioner_tie_embeddings
    assert joint.model.translator.decoder.query_new_state


@pytest.mark.parametrize("part", ["captioner", "translator"])
def test_a_part_with_another_pivot_dictionary_of_the_same_size_is_refused(system, tiny_data, tmp_path, part):
    other = shutil.copytree(tiny_data, tmp_path / "data")
    lines = (other / "dict.en.txt").read_text().splitlines(keepends=True)
    (other / "dict.en.txt").write_text("".join(reversed(lines)))
    file = save(system(f"attention_{part}", data=other), tmp_path / "part.pt")
    with pytest.raises(UserError, match=r"part\.pt: this checkpoint was trained with another pivot dictionary"):
        system(flags=f"--{part}-checkpoint {file}")


@pytest.mark.parametrize(
    ("arch", "flags"), [("attention_translator", ""), ("attention_captioner", "--caption-language target")]
)
def test_the_wrong_kind_of_part_is_refused(system, tmp_path, arch, flags):
    with pytest.raises(UserError, match="does not hold a captioner of the pivot language"):
        system(flags=f"--captioner-checkpoint {save(system(arch, flags), tmp_path / 'part.pt')}")
