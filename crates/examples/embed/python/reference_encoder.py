"""The same encoder on Hugging Face transformers and PyTorch, as people write it: with padding."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
import transformers


class ReferenceEncoder:
    def __init__(self, folder: Path, **config: Any) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(folder / "tokenizer.json")
        )
        # The mask hides the padding, so any token will do.
        self.tokenizer.pad_token = self.tokenizer.convert_ids_to_tokens(0)
        self.tokenizer.padding_side = self.tokenizer.truncation_side = "right"
        self.model = transformers.BertModel.from_pretrained(
            folder, dtype=torch.float32, add_pooling_layer=False, **config
        ).eval()

    def lengths(self, texts: list[str], max_tokens: int) -> list[int]:
        tokens = self.tokenizer(texts, truncation=True, max_length=max_tokens)
        return [len(ids) for ids in tokens["input_ids"]]

    @torch.inference_mode()
    def encode(self, texts: list[str], batch: int, max_tokens: int) -> torch.Tensor:
        """A mean-pooled row of unit length for each text."""
        rows = []
        for start in range(0, len(texts), batch):
            inputs = self.tokenizer(
                texts[start : start + batch],
                padding=True,
                truncation=True,
                max_length=max_tokens,
                return_tensors="pt",
            )
            mask = inputs["attention_mask"].unsqueeze(-1)
            mean = (self.model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
            rows.append(torch.nn.functional.normalize(mean, dim=1))
        return torch.cat(rows)
