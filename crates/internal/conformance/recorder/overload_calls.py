"""The calls of the suite `operators`: an overload's name, and its arguments in order."""

import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import torch
from torch import bfloat16, complex64, complex128, float16, float32, float64, int64

Calls = Iterator[tuple[Any, ...]]

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, int64]
FLOATS = [float16, bfloat16, float32, float64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS, complex64, complex128]
NUMBERS = [True, 2, 1.5, 1 + 2j]
EDGES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0]

UNARY = """abs neg sgn sign floor ceil trunc round frac square reciprocal sqrt rsqrt exp exp2 expm1
    log log2 log10 log1p sin cos tan sinc asin acos atan sinh cosh tanh asinh acosh atanh erf erfc
    erfinv lgamma sigmoid logit relu deg2rad angle nan_to_num isnan isinf isfinite isposinf signbit
    logical_not bitwise_not silu mish hardswish hardsigmoid softplus elu leaky_relu log_sigmoid
    conj_physical""".split()
WITH_NUMBERS = "add sub mul div remainder fmod eq lt bitwise_and copysign".split()
BINARY = (
    [f"{name}.Tensor" for name in WITH_NUMBERS]
    + """pow.Tensor_Tensor floor_divide maximum
    minimum fmax atan2 hypot logaddexp logical_xor xlogy.Tensor gcd ge.Tensor""".split()
)


def tensor(rng: Random, dtype: torch.dtype, sizes: Sequence[int], least: int = 1) -> torch.Tensor:
    """Small numbers that every dtype holds, in quarters where it can."""
    count, exact = math.prod(sizes), not (dtype.is_floating_point or dtype.is_complex)
    parts = [[rng.randint(least, 7) / (1 if exact else 4) for _ in range(count)] for _ in range(2)]
    real, imaginary = torch.tensor(parts, dtype=float64)
    return (torch.complex(real, imaginary) if dtype.is_complex else real).to(dtype).view(*[sizes])


def permuted(rng: Random, sizes: Sequence[int]) -> torch.Tensor:
    """Row-major, channels-last, in any order, or with gaps."""
    rank, values = len(sizes), tensor(rng, float32, sizes, -7)
    order = rng.choice([range(rank), [0, *range(2, rank), 1], rng.sample(range(rank), rank)])
    strides, stride = [0] * rank, rng.choice([1, 1, 2])
    for dim in reversed(order):
        strides[dim], stride = stride, stride * sizes[dim]
    return torch.empty_strided(sizes, strides).copy_(values)


def dtypes(rng: Random) -> Calls:
    for a, b in itertools.product(DTYPES, repeat=2):
        for name in BINARY:
            yield name, tensor(rng, a, [2]), tensor(rng, b, [2])
        for name, sizes in itertools.product(["mul.Tensor", "lt.Tensor"], [[2], []]):
            yield name, tensor(rng, a, sizes), tensor(rng, b, [])
        yield "where.self", torch.tensor([True, False]), tensor(rng, a, [2]), tensor(rng, b, [])
        yield "cat", [tensor(rng, a, [1]), tensor(rng, b, [2])], 0
        yield "mm", tensor(rng, a, [1, 2]), tensor(rng, b, [2, 1])
    for dtype, number, sizes in itertools.product(DTYPES, NUMBERS, [[2], []]):
        for name in [*(f"{it}.Scalar" for it in WITH_NUMBERS), "pow.Tensor_Scalar", "clamp_min"]:
            yield name, tensor(rng, dtype, sizes), number
    for dtype, name in itertools.product(DTYPES, "sum prod mean max any argmax median".split()):
        yield name, tensor(rng, dtype, [3])


def edges(dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.tensor(EDGES, dtype=dtype)
    limits = torch.iinfo(dtype)
    return torch.tensor([limits.min + 1, limits.max, -1, 1, 2, -3, 7]).to(dtype)


def special_values(rng: Random) -> Calls:
    for name, dtype in itertools.product(UNARY, DTYPES):
        is_ordered = dtype in INTEGERS + FLOATS
        yield (
            name,
            edges(dtype) if dtype in FLOATS else tensor(rng, dtype, [8], -7 * (not is_ordered)),
        )
    for dtype in [float32, float64, bfloat16, *INTEGERS]:
        for name in BINARY:
            if dtype.is_floating_point or not name.startswith(("atan2", "xlogy", "pow", "gcd")):
                yield name, edges(dtype)[:, None], edges(dtype)
        for name in "sum max min argmax argmin median msort".split():
            yield name, edges(dtype)
            yield name, edges(dtype)[1:3]
        yield "cumsum", edges(dtype), 0
        yield "cummax", edges(dtype), 0
    for dtype in INTEGERS:
        x, least = tensor(rng, dtype, [2]), torch.tensor([torch.iinfo(dtype).min], dtype=dtype)
        yield from ((name, least) for name in ["abs", "neg", "square"])
        yield from ((name, x, 300) for name in ["add.Scalar", "mul.Scalar"])
        yield from (("pow.Tensor_Scalar", x, exponent) for exponent in [-1, 0, 41])
        yield "bitwise_left_shift.Tensor", x[:, None], torch.tensor([0, 7, 31, 64], dtype=dtype)
        for divisor in [torch.tensor([1, 0], dtype=dtype), 0]:
            for name in ["floor_divide", "remainder.Tensor", "fmod.Tensor", "div.Tensor"]:
                yield name, x, divisor
            yield from (("div.Tensor_mode", x, divisor, mode) for mode in ["floor", "trunc"])


def complex_numbers(rng: Random) -> Calls:
    for dtype in [complex64, complex128]:
        a, b = (tensor(rng, dtype, [3, 3], -7) for _ in range(2))
        for name in "add.Tensor sub.Tensor mul.Tensor div.Tensor pow.Tensor_Tensor mm".split():
            yield name, a, b.conj()
        yield from ((name, a) for name in "sum prod mean var trace linalg_vector_norm".split())
        yield from ((name, a, 1) for name in ["cumsum", "cumprod"])
        yield "vdot", a[0], b[1]
        yield "addmm", a, a, b, 2, 1j
        yield "conv1d", a[None], b[:, :, None]


def strides(rng: Random) -> Calls:
    for _ in range(60):
        sizes = [rng.randint(2, 3) for _ in range(4)]
        x, other = permuted(rng, sizes), permuted(rng, [rng.choice([1, it, it]) for it in sizes])
        dim = rng.randrange(4)
        yield from ((name, x) for name in "exp isnan gelu clone zeros_like tril".split())
        yield from ((name, x, other) for name in ["add.Tensor", "gt.Tensor"])
        yield "mul.Tensor", other[0], x
        yield "where.self", other > 0, x, other
        yield "masked_fill.Scalar", x, other > 0, 2
        yield from ((name, x, [dim], rng.random() < 0.5) for name in ["sum.dim_IntList", "amax"])
        yield from ((name, x, dim) for name in ["cumsum", "softmax.int", "argmax"])
        yield "flip", x, [dim]
        yield "matmul", x, x.mT
        yield "layer_norm", x, sizes[-1:]
        yield "conv2d", x, tensor(rng, float32, [2, sizes[1], 2, 2])
        yield from ((name, x, [2, 2], [1, 1]) for name in ["max_pool2d", "avg_pool2d"])
        yield "upsample_nearest2d", x, [3, 4]
        yield "constant_pad_nd", x, [1, 0]


def destinations(rng: Random) -> Calls:
    kinds = [torch.bool, torch.uint8, int64, bfloat16, float32, float64, complex64]
    for a, b in itertools.product(kinds, repeat=2):
        for name in "add_.Tensor mul_.Tensor div_.Tensor eq_.Tensor".split():
            yield name, tensor(rng, a, [2]), tensor(rng, b, [2])
        yield "mul.out", tensor(rng, a, [2]), tensor(rng, a, [2]), tensor(rng, b, [2])
        yield "exp.out", tensor(rng, a, [2]), tensor(rng, b, [2])
        yield "cat.out", [tensor(rng, a, [1]), tensor(rng, a, [2])], 0, tensor(rng, b, [3])
        yield "stack.out", [tensor(rng, a, [2])] * 2, 1, tensor(rng, b, [2, 2])
    for dtype in kinds:
        yield from ((name, tensor(rng, dtype, [2])) for name in "exp_ neg_ relu_ zero_".split())
        yield from (("add_.Scalar", tensor(rng, dtype, [2]), number) for number in NUMBERS)
    for _ in range(8):
        x, index = permuted(rng, [2, 3]), torch.tensor([2, 0])
        yield "add_.Tensor", permuted(rng, [2, 3]), x[0]
        yield "add_.Tensor", x[0].clone(), x
        yield "add_.Tensor", x[0].clone().expand(2, 3), x
        yield "sub.out", x, x[0], 2, permuted(rng, [2, 3])
        yield "mm.out", x, x.T, permuted(rng, [2, 2])
        yield "max.dim_max", x, 1, False, torch.zeros(2), torch.zeros(2, dtype=int64)
        yield "addmm_", permuted(rng, [2, 2]), x, x.T
        yield "cumsum_", permuted(rng, [2, 3]), 1
        yield "masked_fill_.Scalar", permuted(rng, [2, 3]), x > 0, 5
        yield "index_put_", permuted(rng, [2, 3]), [index % 2, index], x[0, :2], rng.random() < 0.5
        yield "index_add_", permuted(rng, [2, 3]), 1, index, x[:, :2]
        yield "scatter_.src", permuted(rng, [2, 3]), 1, index.expand(2, 2), x


def indices(rng: Random) -> Calls:
    for _ in range(150):
        sizes = [rng.randint(0, 3) for _ in range(rng.randint(1, 3))]
        dim, dtype = rng.randrange(-len(sizes), len(sizes)), rng.choice(DTYPES)
        picks = rng.sample(range(sizes[dim]), rng.randint(0, sizes[dim]))
        if 0 not in sizes and rng.random() < 0.2:
            picks.append(rng.choice([sizes[dim], -sizes[dim] - 1]))
        index, part = torch.tensor(picks, dtype=int64), list(sizes)
        part[dim] = len(picks)
        yield "index_select", tensor(rng, dtype, sizes), dim, index.repeat(2)
        yield "index_copy_", tensor(rng, dtype, sizes), dim, index, tensor(rng, dtype, part)


def empty_and_scalar(rng: Random) -> Calls:
    for sizes, dtype in itertools.product([[], [0], [0, 3], [2, 0]], [float32, int64]):
        x = tensor(rng, dtype, sizes)
        for name in "sum prod mean max all any argmax var exp nonzero msort count_nonzero".split():
            yield name, x
        for dim in [0, -1, 2]:
            for name in "max.dim argmin cumsum cummax sort prod.dim_int any.dim median.dim".split():
                yield name, x, dim
            yield from ((name, x, [dim]) for name in "sum.dim_IntList amin logsumexp flip".split())
        yield "add.Tensor", x, tensor(rng, dtype, [1, 1])
        yield "matmul", x, x.t()
        yield "repeat", x, [2, 2]
        yield "masked_select", x, x > 1


def random_numbers(rng: Random) -> Calls:
    for count, dtype in itertools.product([1, 7, 16, 37], [float32, float64]):
        yield from ((name, [count], dtype) for name in ["rand", "randn"])
        yield "randperm", count
        yield "bernoulli", tensor(rng, dtype, [count]) / 2
        yield "uniform_", torch.zeros(2, count, dtype=dtype).T, -1.0, 3.0
        yield "normal_", torch.zeros(count, dtype=dtype), 1.0, 2.0
        for draws, replacement in [(1, False), (min(count, 3), False), (5, True)]:
            yield "multinomial", tensor(rng, dtype, [2, count]), draws, replacement
    for dtype in [float16, bfloat16, complex64]:
        yield from ((name, [count], dtype) for name in ["rand", "randn"] for count in [5, 40])
    for high in [2, 1000, 2**28 - 8, 2**28, 2**32, 2**62]:
        yield "randint.low", -3, high, [9]


def calls(rng: Random) -> Calls:
    groups = [dtypes, special_values, complex_numbers, strides, destinations, indices]
    for group in [*groups, empty_and_scalar, random_numbers]:
        yield from group(rng)
