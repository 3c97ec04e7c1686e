"""Times `generate` beside transformers, and compares their greedy tokens.

Exits with 1 if the tokens differ in float32. In bfloat16, logits have eight bits and often tie, so
the order of a sum can decide a token; there it reports how far each choice is from the best.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from export_decoder import export

sys.path.append(str(Path(__file__).resolve().parents[3] / "internal/bench/runner"))
from example_figures import build, machine, publish  # noqa: E402

MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
PROMPTS = (
    "Why is the sky blue? Explain it in detail.",
    "Write a long story about a lighthouse keeper.",
    "Write a Python function that merges two sorted lists, and explain it.",
)


class Clock:
    """A streamer of transformers that notes when each token comes."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        del self.times[0]  # The prompt's.


def ours(command: list[str], prompt: str) -> tuple[list[int], float]:
    run = subprocess.run([*command, "--ids", prompt], capture_output=True, text=True)
    if run.returncode or not (speed := re.search(r"at ([\d.]+) a second", run.stderr)):
        sys.exit(run.stderr)
    return [int(it) for it in run.stdout.split()], float(speed[1])


def main() -> int:
    parser = argparse.ArgumentParser("cargo xtask bench generate", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=64, metavar="N")
    parser.add_argument("--threads", type=int, default=2, metavar="N")
    parser.add_argument("--docs", action="store_true", help="rewrite docs/performance.md")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    folder = [Path(transformers.utils.cached_file(args.model, it)) for it in MODEL_FILES][0].parent
    command = [build("generate"), f"--model={folder}", f"--threads={args.threads}"]
    command.append(f"--max-tokens={args.tokens}")
    lines = [
        f"{Path(args.model).name}, {args.tokens} greedy tokens for each of {len(PROMPTS)} prompts, "
        f"on {args.threads} threads: {machine()}, transformers {transformers.__version__}. Speeds "
        "are medians, in tokens a second after the first. The last column is how far the logit of "
        "a token of ours is, at worst, below the best that transformers gives at that place.",
        "",
        "| Model | dtype | transformers | `generate` | Faster by | Equal answers | Below best |",
        "|---|---|---:|---:|---:|---:|---:|",
    ]
    is_right = True
    for short, dtype in {"f32": "float32", "bf16": "bfloat16"}.items():
        model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            export(model, 512, program := Path(scratch, "decoder.pt2"))
            roads = {"In Rust": f"--dtype={short}", "Exported": f"--program={program}"}
            theirs: list[float] = []
            rows: dict[str, list[tuple[float, bool, float]]] = {road: [] for road in roads}
            for prompt in PROMPTS:
                chat = [{"role": "user", "content": prompt}]
                ids = tokenizer.apply_chat_template(
                    chat, add_generation_prompt=True, return_tensors="pt"
                ).input_ids
                clock = Clock()
                made = model.generate(ids, max_new_tokens=args.tokens, streamer=clock)
                theirs.append((len(clock.times) - 1) / (clock.times[-1] - clock.times[0]))
                for road, option in roads.items():
                    tokens, speed = ours([*command, option], prompt)
                    own = torch.tensor([tokens])
                    logits = model(torch.cat([ids, own], 1)).logits[0, ids.size(1) - 1 : -1]
                    below = (logits.amax(1) - logits.gather(1, own.T)[:, 0]).max().item()
                    rows[road].append((speed, tokens == made[0, ids.size(1) :].tolist(), below))
        for road, row in rows.items():
            speeds, equal, gaps = zip(*row, strict=True)
            peer, speed = statistics.median(theirs), statistics.median(speeds)
            is_right &= all(equal) or short == "bf16"
            lines.append(
                f"| {road} | {short} | {peer:.1f} | {speed:.1f} | {speed / peer:.2f}× "
                f"| {sum(equal)} of {len(equal)} | {max(gaps):.3f} |"
            )
    publish("decoder", "\n".join(lines), args.docs and is_right)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
