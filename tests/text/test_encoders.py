"""Reading encoders, running them as their makers do, and choosing among them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tickets import needs, write_tokenizer

from dbautoml.errors import InvalidArgument, LimitExceeded, SetupError
from dbautoml.options import FitOptions
from dbautoml.scoring.model import Encoded
from dbautoml.scoring.text import extras
from dbautoml.scoring.text.encoding import Embedder
from dbautoml.text import catalogue, planning
from dbautoml.text.checkpoints import Checkpoint
from dbautoml.text.planning import Means, plan_encoder

ENGLISH = ["The parcel was late and it is not what I ordered for my son"] * 20
GB = 2**30


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet"])
def test_onnx_and_torch_give_what_transformers_does(family, tmp_path):
    needs("torch", "transformers")
    import torch
    import transformers

    from dbautoml.text.network import Network

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 48}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=write_tokenizer(tmp_path), max_position_embeddings=200, **sizes
    )
    torch.manual_seed(0)
    whole = transformers.AutoModelForMaskedLM.from_config(config).eval()
    with torch.no_grad():
        for each in whole.parameters():
            each += 0.2 * torch.randn_like(each)
        whole.save_pretrained(tmp_path)
        rows = [np.random.default_rng(n).integers(2, 30, n).tolist() for n in (1, 7, 7, 180)]
        states = [whole.base_model(torch.tensor([row])).last_hidden_state for row in rows]
        expected = np.concatenate([each.mean(dim=1).numpy() for each in states])
        encoder = Checkpoint.open(str(tmp_path)).load()
        np.testing.assert_allclose(Embedder(encoder, (1,))(rows), expected, atol=1e-4)
        reader = Encoded((0,), encoder, 190, (1,), np.eye(32), np.zeros(32))
        padded = Network(reader, 0, "cpu")(rows).numpy()
        np.testing.assert_allclose(padded, expected, atol=1e-4)


def test_a_vector_does_not_depend_on_its_batch(encoder):
    embed, generator = Embedder(Checkpoint.open(encoder).load(), (0, 1)), np.random.default_rng(0)
    rows = [generator.integers(0, 30, generator.integers(2, 12)).tolist() for _ in range(300)]
    np.testing.assert_array_equal(embed(rows), np.vstack([embed([row]) for row in rows]))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"model_type": "llama"}, InvalidArgument, "llama, that dbautoml cannot run"),
        ({"hidden_size": "wide"}, InvalidArgument, "damaged config.json"),
        ({"num_hidden_layers": 3}, InvalidArgument, "weights .* cannot be read"),
        ({"vocab_size": 10**8}, LimitExceeded, "the limit is 1.9 GB"),
    ],
)
def test_an_unusable_encoder_is_refused(encoder, tmp_path, change, error, message):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(error, match=message):
        Checkpoint.open(str(folder)).load()


def test_a_failed_download_says_what_to_do(monkeypatch):
    def fail(*arguments):
        raise OSError("Network is unreachable")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(SetupError, match=r'"a/b" could not be downloaded.*unreachable.*folder'):
        Checkpoint.open("a/b")


@pytest.mark.parametrize(("module", "extra"), [("tokenizers", "text"), ("torch", "finetune")])
def test_a_missing_extra_is_named(monkeypatch, module, extra):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(SetupError, match=rf"with the extra \[{extra}\]"):
        extras.require(module)


@pytest.fixture
def plan(encoder, monkeypatch):
    """Plans with the published encoders' sizes and a local tokenizer, so nothing is downloaded."""
    local = Checkpoint.open(encoder)

    def stand_in(name):
        size = 768 if name == catalogue.BASE else 384
        config = {"hidden_size": size, "intermediate_size": 4 * size, "num_hidden_layers": 12}
        config |= {"num_attention_heads": 12, "max_position_embeddings": 512, "vocab_size": 30_000}
        return replace(local, name=name, config=local.config | config)

    monkeypatch.setattr(planning.Checkpoint, "open", stand_in)

    def make(sample=ENGLISH, rows=7_000, seconds=900, memory=16 * GB, gpu=0, **options):
        options = FitOptions(**{"text": "finetune"} | options)
        return plan_encoder(sample, options, Means(rows, seconds, 2, memory, gpu))

    return make


def test_bert_base_is_chosen_where_time_and_memory_allow(plan):
    assert plan().checkpoint.name == catalogue.SMALL
    assert plan(seconds=36_000, memory=2 * GB).checkpoint.name == catalogue.SMALL
    assert plan(seconds=36_000, text="embed").checkpoint.name == catalogue.SMALL
    for ample in (plan(seconds=36_000), plan(gpu=16 * GB)):
        assert (ample.checkpoint.name, ample.blocks) == (catalogue.BASE, 12)
        assert ample.rates == (3e-5, 2e-5)
        assert ample.epochs <= 6
    assert min(plan().rates) > 3e-5


def test_the_administrators_list_bounds_the_choice(plan):
    assert plan(gpu=16 * GB, encoders=("x", catalogue.SMALL)).checkpoint.name == catalogue.SMALL
    assert plan(encoders=("x", "y")).checkpoint.name == "x"


@pytest.mark.parametrize(
    "text",
    ["Посылка опоздала", "我的快递在哪里", "Das Paket ist nicht da und der Bote auch nicht"],
)
def test_other_languages_get_a_multilingual_encoder(plan, text):
    assert plan([text] * 20).checkpoint.name == catalogue.MULTILINGUAL


def test_tokens_are_cut_to_the_99th_percentile_and_batches_to_the_memory(plan):
    usual, long = "the order " * 15, "the order " * 500
    assert plan([usual] * 995 + [long] * 5).tokens == 32
    roomy, tight = (plan([long] * 9, rows=10**5, seconds=36_000, gpu=size * GB) for size in (80, 6))
    assert (roomy.tokens, tight.tokens) == (128, 128)
    assert roomy.batches[0] == 128
    assert 16 <= max(tight.batches) < 64


def test_each_choice_can_be_overridden(plan):
    given = plan(encoder="mine", max_tokens=40, batch_size=8, learning_rates=(1e-4,), epochs=1.5)
    assert (given.checkpoint.name, given.tokens, given.batches) == ("mine", 40, (8,))
    assert (given.rates, given.epochs) == ((1e-4,), 1.5)


def test_a_folder_must_have_the_three_files(encoder, tmp_path):
    shutil.copy(Path(encoder, "config.json"), tmp_path)
    with pytest.raises(InvalidArgument, match=r"no tokenizer\.json in the folder"):
        Checkpoint.open(str(tmp_path))
