"""Makes the tiny random model in tests/tiny, and records what transformers gives for texts.txt.

Run it with a Python that has torch, safetensors and transformers.
"""

from __future__ import annotations

import string
from pathlib import Path

import tokenizers
import torch
import transformers
from reference_encoder import ReferenceEncoder
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "tests/tiny"
POSITIONS = 80
ACTIVATIONS = (
    *("gelu_accurate", "gelu_fast", "gelu_new", "gelu_python", "gelu_pytorch_tanh"),
    *("linear", "quick_gelu", "relu", "silu", "swish"),
)


def make_tokenizer() -> int:
    """Saves a tokenizer that pads and truncates, as many do, and returns its size."""
    letters = list(string.ascii_lowercase)
    words = "the a of and is to in text cat line batch never pads".split()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words, *letters, *".,?!'-日本"]
    tokens = [*dict.fromkeys(tokens), *(f"##{letter}" for letter in letters), "##ing"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=12)
    tokenizer.enable_truncation(12, direction="left")
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    return len(tokens)


def make_model(vocabulary: int) -> None:
    # No width is a multiple of a vector's, and the widest takes more than one panel.
    config = transformers.BertConfig(
        vocab_size=vocabulary,
        hidden_size=21,
        num_attention_heads=3,
        intermediate_size=203,
        num_hidden_layers=2,
        max_position_embeddings=POSITIONS,
        layer_norm_eps=1e-3,
    )
    config.save_pretrained(FOLDER)
    torch.manual_seed(0)
    # Multiples of 1/128 up to 2 are the same in f16 and bf16, so those need no recording.
    weights = {
        name: torch.randint(-64, 65, weight.shape) / 128 + name.endswith("LayerNorm.weight")
        for name, weight in transformers.BertModel(config).named_parameters()
    }
    save_file(weights, FOLDER / "model.safetensors", metadata={"format": "pt"})


def main() -> None:
    make_model(make_tokenizer())
    texts = (FOLDER / "texts.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    encoder = ReferenceEncoder(FOLDER)
    recorded = {
        "gelu": encoder.encode(texts, 4, POSITIONS),
        "gelu, 9 tokens": encoder.encode(texts, 4, 9),
        "gelu, 2 tokens": encoder.encode(texts, 4, 2),
    }
    for name in ACTIVATIONS:
        recorded[name] = ReferenceEncoder(FOLDER, hidden_act=name).encode(texts, 4, POSITIONS)
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    save_file(recorded, FOLDER / "expected.safetensors", metadata={"recorded_with": versions})


if __name__ == "__main__":
    main()
