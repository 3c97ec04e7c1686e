"""Exports a decoder of transformers with a static cache, for `generate --program`."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
import transformers


class StaticCache:
    """What attention asks of a cache: to keep new keys and values, and to give all of them."""

    def __init__(self, buffer: torch.Tensor, positions: torch.Tensor) -> None:
        self.buffer, self.positions = buffer, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: object, **__: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return (
            self.buffer[layer, 0].index_copy_(2, self.positions, keys),
            self.buffer[layer, 1].index_copy_(2, self.positions, values),
        )


class Decoder(torch.nn.Module):
    """Gives the logits after the last of `input_ids`. The cache is a buffer, and so is state."""

    cache: torch.Tensor

    def __init__(self, model: transformers.PreTrainedModel, length: int) -> None:
        super().__init__()
        self.model, config = model, model.config
        sizes = (config.num_hidden_layers, 2, 1, config.num_key_value_heads, length)
        cache = torch.zeros(*sizes, config.head_dim, dtype=model.dtype)
        self.register_buffer("cache", cache, persistent=False)

    def forward(self, input_ids: torch.Tensor, cache_position: torch.Tensor) -> torch.Tensor:
        is_seen = torch.arange(self.cache.size(-2)) <= cache_position[:, None]
        logits: torch.Tensor = self.model(
            input_ids,
            attention_mask=is_seen[None, None],
            position_ids=cache_position[None],
            past_key_values=StaticCache(self.cache, cache_position),
            logits_to_keep=1,
        ).logits
        return logits


def export(model: transformers.PreTrainedModel, length: int, out: Path) -> None:
    tokens = torch.export.Dim("tokens", min=1, max=length)
    samples = (torch.zeros(1, 3, dtype=torch.long), torch.arange(3))
    with torch.no_grad():
        decoder = Decoder(model.eval(), length)
        program = torch.export.export(decoder, samples, dynamic_shapes=({1: tokens}, {0: tokens}))
    torch.export.save(program, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("out", type=Path, metavar="FILE.pt2")
    parser.add_argument("--length", type=int, default=512, help="positions in the cache")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    args = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype)
    export(model, args.length, args.out)


if __name__ == "__main__":
    main()
