"""The names of the workloads (see WORKLOADS.md)."""

from __future__ import annotations

import random

GROUPS = {
    "meta": """empty transpose narrow select permute view unsqueeze expand detach chain
        resize_pair dispatch copy_4x4 contiguous_4x4 add_16""",
    "copy": """contiguous transpose_4096 transpose_4000x3001 transpose_512 transpose_f16
        nchw_to_nhwc nhwc_to_nchw hwc_to_chw_u8 heads rank6 step2 broadcast_row cast_f32_bf16
        cast_f32_f16 cast_bf16_f32 fused_chw_u8_f32 fused_transpose_bf16""",
    "alloc": "contiguous cat",
    "nested": """seq_pack seq_to_padded seq_from_padded seq_heads many_construct many_unbind
        many_to_padded""",
}
FIXED = [f"{group}.{op}" for group, ops in GROUPS.items() for op in ops.split()]
VIEWS = FIXED[FIXED.index("meta.transpose") : FIXED.index("meta.chain") + 1]

RANDOM_RANKS = range(2, 7)
RANDOM_PER_RANK = 4
RANDOM_NUMEL = 12_000_000


def random_permutation(generator: random.Random, rank: int) -> str:
    """A name that spells out odd sizes and an order other than the identity."""
    shares = [generator.uniform(1, 3) for _ in range(rank)]
    sizes: list[int] = []
    left = float(RANDOM_NUMEL)
    # The largest size comes last, so that it can make up for the rounding of the others.
    shares.sort(reverse=True)
    while shares:
        total = sum(shares)
        sizes.append(max(3, int(left ** (shares.pop() / total)) | 1))
        left /= sizes[-1]
    generator.shuffle(sizes)
    order = list(range(rank))
    while order == sorted(order):
        generator.shuffle(order)
    return f"random.{'x'.join(map(str, sizes))}:{','.join(map(str, order))}"


def all_workloads(seed: int) -> list[str]:
    generator = random.Random(seed)
    ranks = [rank for rank in RANDOM_RANKS for _ in range(RANDOM_PER_RANK)]
    return list(dict.fromkeys(FIXED + [random_permutation(generator, rank) for rank in ranks]))
