"""Generated support tickets, and an encoder small enough to build and fine-tune in a test."""

import importlib.util
import json
import os

import numpy as np
import pyarrow as pa
import pytest

TOPICS = {
    "billing": ["invoice", "refund", "charged", "счёт", "发票"],
    "login": ["password", "locked", "username", "пароль", "密码"],
    "parcel": ["courier", "tracking", "shipping", "курьер", "快递"],
}
URGENT = ["urgent", "immediately"]
FILLER = "hello please help my the order account today again still with thanks team why".split()  # noqa: SIM905
ODD_TEXTS = [
    None,
    "",
    " \t\n",
    "REFUND my Invoice!!!",
    "Где мой ПАРОЛЬ?",
    "我的快递在哪里",
    "İstanbul ǅ ẞ ΟΔΟΣ ﬁ ① ｒｅｆｕｎｄ",  # noqa: RUF001
    "पासवर्ड रीसेट สวัสดีครับ مرحبا 👍🏽❤️",
    "a'b\"c\\d {x} %s ␀",
    "x" * 100,
    "password " * 120_000,
]


def tickets(rows, seed=0):
    """`queue` follows from the text. `escalated` needs both the text and `amount`."""
    generator, made = np.random.default_rng(seed), []
    for number in range(rows):
        queue, is_urgent = generator.choice(list(TOPICS)), generator.random() < 0.5
        words = [*generator.choice(FILLER, 6), generator.choice(TOPICS[queue])]
        words += [generator.choice(URGENT)] * is_urgent
        amount = generator.normal()
        made.append(
            {
                "id": number,
                "body": " ".join(generator.permutation(words)),
                "amount": amount,
                "queue": str(queue),
                "escalated": generator.logistic(4 * is_urgent - 2 + 2 * amount) > 0,
                "hours": 3.0 * is_urgent + amount + 0.1 * generator.normal(),
                "tags": [str(queue), *['a "b", {c}'] * is_urgent, *["large"] * int(amount > 1)],
            }
        )
    return pa.Table.from_pylist(made)


def needs(*modules):
    """CI has them, and must not pass without them."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing and os.environ.get("CI"):
        pytest.fail(f"CI needs {' and '.join(missing)}")
    if missing:
        pytest.skip(f"needs {' and '.join(missing)}, which only the extra [finetune] installs")


def write_tokenizer(folder):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *FILLER, *URGENT]
    words += [word for topic in TOPICS.values() for word in topic]
    tokenizer = Tokenizer(models.WordLevel({w: at for at, w in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    marks = [("[CLS]", 2), ("[SEP]", 3)]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=marks)
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(words)


def write_encoder(folder, size=64, blocks=2):
    """A BERT with random weights, as Hugging Face lays one out."""
    from safetensors.numpy import save_file

    generator, vocabulary = np.random.default_rng(0), write_tokenizer(folder)
    tensors = {
        "embeddings.word_embeddings.weight": generator.normal(size=(vocabulary, size)),
        "embeddings.position_embeddings.weight": generator.normal(0, 0.1, (64, size)),
    }
    parts = {"embeddings.LayerNorm": (size,)}
    for block in range(blocks):
        own = {f"attention.self.{name}": (size, size) for name in ("query", "key", "value")}
        own |= {"attention.output.dense": (size, size), "attention.output.LayerNorm": (size,)}
        own |= {"intermediate.dense": (2 * size, size), "output.dense": (size, 2 * size)}
        own |= {"output.LayerNorm": (size,)}
        parts |= {f"encoder.layer.{block}.{name}": shape for name, shape in own.items()}
    for name, shape in parts.items():
        tensors[f"{name}.weight"] = generator.normal(float(len(shape) == 1), 0.03, shape)
        tensors[f"{name}.bias"] = generator.normal(0, 0.03, shape[0])
    save_file({k: v.astype(np.float32) for k, v in tensors.items()}, folder / "model.safetensors")
    config = {
        "model_type": "bert", "hidden_act": "gelu", "hidden_size": size, "vocab_size": vocabulary,
        "intermediate_size": 2 * size, "num_hidden_layers": blocks, "num_attention_heads": 4,
        "max_position_embeddings": 64,
    }  # fmt: skip
    (folder / "config.json").write_text(json.dumps(config))
