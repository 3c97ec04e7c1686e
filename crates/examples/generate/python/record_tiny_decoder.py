"""Makes the tiny random model in tests/tiny, exports it, and records transformers' answers."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path

import tokenizers
import torch
import transformers
from export_decoder import export

FOLDER = Path(__file__).resolve().parents[1] / "tests/tiny"
PROMPTS = ("Why is the sky blue?", "日本")
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n"
    "{{ message.role.upper() }}: {{ message.content }}\n"
    "  {% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)
SAMPLING = {"do_sample": True, "temperature": 1.5, "top_k": 20, "top_p": 0.8}


def make_tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokens = ["<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({it: n for n, it in enumerate(tokens)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def make_model(vocabulary: int) -> transformers.PreTrainedModel:
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope = {"rope_type": "llama3", "rope_theta": 50.0, "original_max_position_embeddings": 32}
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=20,
        intermediate_size=37,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        attention_bias=True,
        max_position_embeddings=80,
        rope_parameters=rope | scaling,
        bos_token_id=0,
        eos_token_id=1,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).eval()
    for name, weight in model.named_parameters():
        weight.data = torch.randint(-64, 65, weight.shape) / 128 + ("norm" in name)
    return model


def without_paths(path: Path) -> None:
    """Drops the stack traces, which have the paths of the machine that exported it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            if name.endswith("models/model.json"):
                tree = json.loads(
                    data, object_hook=lambda it: it | {"metadata": {}} if "metadata" in it else it
                )
                data = json.dumps(tree).encode()
            archive.writestr(name, data)


def main() -> None:
    tokenizer = make_tokenizer()
    model = make_model(len(tokenizer))
    tokenizer.save_pretrained(FOLDER)
    model.save_pretrained(FOLDER)
    export(model, 72, FOLDER / "decoder.pt2")
    without_paths(FOLDER / "decoder.pt2")

    def answer(prompt: str, is_raw: bool = False, **options: object) -> list[int]:
        chat = [{"role": "user", "content": prompt}]
        templated = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        ids = tokenizer(prompt if is_raw else templated, return_tensors="pt").input_ids
        torch.manual_seed(7)
        made = model.generate(ids, max_new_tokens=24, pad_token_id=1, **options)
        return list(made[0, ids.size(1) :].tolist())

    recorded = {
        "greedy": [answer(it) for it in PROMPTS],
        "raw": [answer(it, is_raw=True) for it in PROMPTS],
        "sampled": [answer(it, False, **SAMPLING) for it in PROMPTS],
    }
    (FOLDER / "expected.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()
