"""Tries the limits of archives under caps, and times the load of large graphs: limits.py -- ATEN"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MOST_BYTES, MOST_SECONDS = 2 << 30, 60
FEW_NODES, MANY_NODES = 10_000, 100_000
MOST_RATIO = 15
VERSION = {"major": 8, "minor": 20}


def named(name: str) -> Json:
    return {"as_tensor": {"name": name}}


def meta(*sizes: int) -> Json:
    strides = [*sizes[1:], 1]
    lists = {"sizes": sizes, "strides": strides}
    numbers = {key: [{"as_int": it} for it in values] for key, values in lists.items()}
    return {"dtype": 7, "storage_offset": {"as_int": 0}, "layout": 7, **numbers}


class Graph:
    """It starts with the input `x`. Every value is an 8 by 8 matrix."""

    def __init__(self) -> None:
        self.inputs, self.weights = ["x"], list[str]()
        self.nodes: list[Json] = []
        self.outputs = ["x"]
        self.guards: list[str] = []

    def weight(self) -> str:
        self.weights.append(f"w{len(self.weights)}")
        return self.weights[-1]

    def call(self, target: str, **arguments: str | Json) -> str:
        """The new node's result is the graph's."""
        self.outputs = [f"v{len(self.nodes)}"]
        given = [(key, named(it) if isinstance(it, str) else it) for key, it in arguments.items()]
        inputs = [{"name": key.rstrip("_"), "arg": it} for key, it in given]
        node = {"target": f"torch.ops.{target}", "inputs": inputs}
        self.nodes.append(node | {"outputs": [named(self.outputs[0])]})
        return self.outputs[0]

    def json(self) -> Json:
        inputs = self.inputs + self.weights
        names = inputs + [f"v{index}" for index in range(len(self.nodes))]
        return {
            "inputs": [named(it) for it in inputs],
            "outputs": [named(it) for it in self.outputs],
            "nodes": self.nodes,
            "tensor_values": dict.fromkeys(names, meta(8, 8)),
        }

    def save(self, path: Path, blanks: int = 0) -> None:
        """`blanks` follow the JSON, and only such a file is compressed."""
        specs: list[Json] = [{"user_input": {"arg": named(it)}} for it in self.inputs]
        specs += [{"parameter": {"parameter_name": it}} for it in self.weights]
        results: list[Json] = [{"user_output": {}}] * len(self.outputs)
        signature = {"input_specs": specs, "output_specs": results}
        module = {"graph": self.json(), "signature": signature, "module_call_graph": []}
        model = {"graph_module": module, "range_constraints": {}, "guards_code": self.guards}
        stored = {"use_pickle": False, "tensor_meta": meta(8, 8)}
        weights = {it: stored | {"path_name": it} for it in self.weights}
        members = {
            "archive_format": "pt2",
            "data/weights/model_weights_config.json": json.dumps({"config": weights}),
            "data/constants/model_constants_config.json": json.dumps({"config": {}}),
        } | {f"data/weights/{it}": "\0" * 256 for it in self.weights}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED if blanks else 0) as archive:
            for name, text in members.items():
                archive.writestr(f"m/{name}", text)
            with archive.open("m/models/model.json", "w", force_zip64=True) as member:
                member.write(json.dumps(model | {"schema_version": VERSION}).encode())
                for _ in range(blanks >> 20):
                    member.write(b" " * (1 << 20))


def repeated(step: Callable[[Graph, str], str]) -> Callable[[int], Graph]:
    """A graph that goes on from its last result, until it has enough nodes."""

    def build(count: int) -> Graph:
        graph, last = Graph(), "x"
        while len(graph.nodes) < count:
            last = step(graph, last)
        return graph

    return build


def layer(graph: Graph, x: str) -> str:
    hidden = graph.call("aten.linear.default", input=x, weight=graph.weight())
    return graph.call(
        "aten.add.Tensor", self_=graph.call("aten.relu.default", self_=hidden), other=x
    )


def wide(count: int) -> Graph:
    """It has many inputs, and returns every result."""
    graph = Graph()
    graph.inputs += [f"x{index}" for index in range(count // 2)]
    graph.outputs = [graph.call("aten.neg.default", self_=it) for it in graph.inputs * 2]
    return graph


def fan(count: int) -> Graph:
    """One value has all nodes for its readers, and one node reads them all."""
    graph = Graph()
    shared = graph.call("aten.neg.default", self_="x")
    parts = [graph.call("aten.abs.default", self_=shared) for _ in range(count)]
    graph.call("aten.cat.default", tensors={"as_tensors": [{"name": it} for it in parts]})
    return graph


def constants(count: int) -> Graph:
    graph = Graph()
    last = graph.weight()
    for _ in range(count):
        last = graph.call("aten.neg.default", self_=last)
    return graph


SHAPES: dict[str, Callable[[int], Graph]] = {
    "pointwise": repeated(lambda it, x: it.call("aten.mul.Tensor", self_=x, other="x")),
    "in place": repeated(lambda it, x: it.call("aten.neg_.default", self_=x)),
    "views": repeated(lambda it, x: it.call("aten.t.default", self_=x)),
    "copies": repeated(lambda it, x: it.call("aten.clone.default", self_=x)),
    "layers": repeated(layer),
    "constants": constants,
    "wide": wide,
    "fan": fan,
}


def nested(depth: int) -> Graph:
    graph = Graph()
    for _ in range(depth):
        body, graph = {"as_graph": {"graph": graph.json()}}, Graph()
        on = {"as_bool": True}
        graph.call("higher_order.wrap_with_set_grad_enabled", on=on, body=body, x="x")
    return graph


def guarded(*guards: str) -> Graph:
    graph = Graph()
    graph.guards += guards
    return graph


def cases() -> Iterator[tuple[str, Graph, int, str | None]]:
    """A name, a graph, the blanks after it, and words of its refusal if it must be refused."""
    yield "16 levels of subgraphs", nested(16), 0, None
    yield "17 levels of subgraphs", nested(17), 0, "limit"
    yield "100 levels of subgraphs", nested(100), 0, "limit"
    yield "200 brackets", guarded("(" * 200 + "1" + ")" * 200), 0, None
    yield "201 brackets", guarded("(" * 201 + "1" + ")" * 201), 0, "limit"
    for start in ["(", "-", "not ", "1**", "1 if 1 else ", "max(1,"]:
        yield f"a million of `{start}`", guarded(start * 10**6 + "1"), 0, "limit"
    yield "a sum of a million sizes", guarded("L['x'].size()[0]+" * 10**6 + "1"), 0, None
    yield "100,000 guards", guarded(*["L['x'].size()[0] > 1"] * 10**5), 0, None
    yield "JSON that inflates a thousandfold", Graph(), 256 << 20, "limit"
    yield "more than 1 GiB of JSON", fan(150_000), 1025 << 20, "limit"


def load(aten: str, path: Path) -> tuple[float, str | None]:
    """The seconds until `aten run` has loaded the file or refused it, and its refusal."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    start = time.perf_counter()
    command = [aten, "run", str(path), "--threads", "1"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=MOST_SECONDS, preexec_fn=cap, check=False
    )
    if done.returncode != 1:
        sys.exit(f"{path} ended with status {done.returncode}: {done.stderr[-300:]}")
    # The samples are looked for once the program has loaded.
    return time.perf_counter() - start, None if "no sample inputs" in done.stderr else done.stderr


def main() -> int:
    aten, failures = sys.argv[-1], 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pt2"
        for name, graph, blanks, words in cases():
            graph.save(path, blanks)
            seconds, refusal = load(aten, path)
            is_right = refusal is None if words is None else words in (refusal or "")
            is_right &= len(refusal or "") < 2000
            failures += not is_right
            outcome = (refusal or "loads").split(".pt2: ")[-1].strip()[:100]
            print(f"{'' if is_right else 'FAIL '}{name}: {seconds:.2f} s, {outcome}", flush=True)
        for name, build in SHAPES.items():
            times = []
            for count in (FEW_NODES, MANY_NODES):
                build(count).save(path)
                seconds, refusal = min(load(aten, path) for _ in range(3))
                times.append(seconds)
            ratio = times[1] / times[0]
            is_right = refusal is None and ratio <= MOST_RATIO
            failures += not is_right
            figures = f"{times[0]:.3f} s and {times[1]:.3f} s, {ratio:.1f} times as long"
            print(f"{'' if is_right else 'FAIL '}{name}: {refusal or figures}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
