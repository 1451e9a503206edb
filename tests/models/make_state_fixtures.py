"""Writes fixtures/state/ with PyTorch: models with modes and changing state, and files of tensors for them.

Needs the torch, numpy and safetensors packages. The tests do not: they read the files that this wrote.
"""

# mypy: disable-error-code="import-not-found,misc"

import json
import warnings
from typing import Any

import numpy as np
import torch
from make_fixtures import FOLDER, export, leaves, script, write
from safetensors.torch import save_file, save_model
from torch import Tensor, nn

STATE = FOLDER / "state"


class Stream(nn.Module):
    """Carries every kind of value from call to call, and tensors that share memory."""

    grown: Tensor
    pending: Tensor | None
    history: list[Tensor]
    seen: dict[str, int]
    last: tuple[int, float]

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([2.0, 3.0]))
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("grown", torch.zeros(0))
        self.table = torch.tensor([1.0, 10.0])
        self.ticks = torch.zeros(1)
        self.context, self.head, self.whole, self.part = (torch.zeros(size) for size in (0, 1, 2, 1))
        self.pending = None
        self.history = []
        self.seen = {"calls": 0}
        self.last = (0, float("inf"))
        self.word = ""
        self.odd = False

    def forward(self, x: Tensor) -> Tensor:
        self.total.add_(x)
        self.ticks.add_(1)
        self.whole.mul_(2)
        y = x * self.gain + self.table + self.ticks + self.head + self.part + self.context.sum() + self.grown.sum()
        for earlier in self.history:
            y = y + earlier
        pending = self.pending
        if pending is not None:
            y = y + pending
        y = y + self.seen["calls"] + self.last[0] + float(self.last[1] > 1e300) + len(self.word) + int(self.odd)
        self.context = torch.cat([self.context, x])
        self.grown = torch.cat([self.grown, x[:1]])
        self.head = self.total[1:]
        self.whole = x + 1
        self.part = self.whole[1:]
        self.pending = None if self.odd else x * 5
        self.history.append(x * 7)
        self.seen["calls"] += 1
        self.last = (self.last[0] + 2, self.last[1])
        self.word += "ab"
        self.odd = not self.odd
        return y

    @torch.jit.export
    def calls(self) -> int:
        return self.seen["calls"]


class Network(nn.Module):
    """Has modes, tied tensors, a frozen parameter and a buffer that is not persistent, and gives a dict."""

    def __init__(self) -> None:
        super().__init__()
        self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2)
        self.b.weight = self.a.weight
        self.a.bias.requires_grad_(False)
        self.block = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(1.0))
        self.register_buffer("table", torch.tensor([1.0, 2.0]), persistent=False)
        self.register_buffer("shift", torch.randn(2))
        self.b.register_buffer("offset", self.shift)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        h = self.b(self.a(x)) * self.table + self.shift * self.b.offset
        return {"energy": h.sum(), "forces": self.block(h)}


class Nested(nn.Module):
    """Gives dicts inside other results, and reads requires_grad."""

    def __init__(self) -> None:
        super().__init__()
        self.fixed, self.free = nn.Parameter(torch.ones(1), requires_grad=False), nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> tuple[Tensor, dict[int, Tensor], dict[str, dict[str, list[Tensor]]] | None]:
        flags = int(self.fixed.requires_grad) + 2 * int(self.free.requires_grad)
        return x * flags, {7: x + 1}, {"outer": {"inner": [x + 2, x + 3]}}


class Recurrent(nn.Module):
    """Reads its parameters from a list."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.GRU(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


class Twins(nn.Module):
    """Has parameters that share memory, and are not one."""

    def __init__(self, trains_both: bool = False) -> None:
        super().__init__()
        memory = torch.ones(2)
        self.fixed, self.free = nn.Parameter(memory, requires_grad=trains_both), nn.Parameter(memory)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.free + 3 * x * self.fixed


class Ticker(nn.Module):
    """Tracing makes its count a constant of one element, as it does the numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.count = torch.zeros(1)

    def forward(self, x: Tensor) -> Tensor:
        return x.view(x.size(0) // 2, 2) + self.count.view(()).add_(10)


class Layouts(nn.Module):
    """Its results depend on an attribute's strides, and on two attributes being one list."""

    first: list[int]
    second: list[int]

    def __init__(self) -> None:
        super().__init__()
        self.held = torch.zeros(2, 2)
        self.first, self.second = [1], [1]

    def forward(self, x: Tensor) -> Tensor:
        self.held.flatten().add_(1)
        y = self.held.sum()
        self.held = (x * 2).expand(2, 2).contiguous().t()
        return y

    @torch.jit.export
    def share(self) -> int:
        self.first = self.second
        return len(self.first)

    @torch.jit.export
    def grow(self) -> int:
        self.second.append(1)
        return len(self.first)


class SharedLists(nn.Module):
    """Its first call makes two attributes one list of tensors, and every call appends to that."""

    first: list[Tensor]
    second: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = [torch.ones(2)], [torch.ones(2)]

    def forward(self, x: Tensor) -> Tensor:
        if len(self.first) == 1:
            self.second = self.first
        self.second.append(x * x)
        return torch.stack(self.first).sum(0)


class Unrecorded(nn.Module):
    """Tangents pass where its gradients stop."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x * 2
        with torch.no_grad():
            squares = x * x
            y[1:].mul_(x[:1])
        y.detach().add_(x)
        return squares, y


class Switched(nn.Module):
    """Gives dropout a literal mode, and decides for itself whether to call it."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.dropout(x, 1.0, True) if self.training else x


class Attending(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5 if self.training else 0.0)


def save(name: str, tensors: dict[str, Any]) -> None:
    save_file({key: x.detach().contiguous().clone() for key, x in tensors.items()}, STATE / f"{name}.safetensors")


def save_results(name: str, results: Any) -> None:
    save(name, {f"out{i}": x for i, x in enumerate(leaves(results))})


def save_state_dicts(model: nn.Module) -> None:
    """In each of the ways that people do."""
    state = model.state_dict()
    save("tuned", state)
    save_model(model, STATE / "tuned.untied.safetensors")
    write("state/tuned.pth", lambda file: torch.save(state, file))
    np.savez_compressed(STATE / "tuned.npz", **{key: x.double().numpy() for key, x in state.items()})
    shards = {key: f"tuned-{2 if key.startswith('block') else 1}.safetensors" for key in state}
    for shard in set(shards.values()):
        save(shard.removesuffix(".safetensors"), {key: x for key, x in state.items() if shards[key] == shard})
    (STATE / "tuned.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}) + "\n")


def write_special_cases() -> None:
    x = torch.tensor([1.0, 2.0])
    script("state/twins.pt", Twins())
    export("state/twins.pt2", torch.export.export(Twins(), (x,)))
    ticker = Ticker()
    traced = torch.jit.trace(ticker, x, check_trace=False)
    ticker.count.zero_()
    script("state/ticker.pt", traced)
    script("state/layouts.pt", Layouts())
    for name in ("ticker.pt", "layouts.pt"):
        model = torch.jit.load(STATE / name)
        print(name, "gives", [model(x).tolist() for _ in range(3)])
    script("state/switched.pt", Switched())
    script("state/attending.pt", torch.jit.trace(Attending(), x.view(1, 1, 2), check_trace=False))

    state = {"fixed": x, "free": x}
    write("state/twins.extra.pth", lambda file: torch.save(state | {"_extra_state": {"version": 1}}, file))
    write("state/twins.checkpoint.pth", lambda file: torch.save({"model": state, "epoch": 3}, file))
    np.savez(STATE / "records.npz", x=x.numpy(), records=np.zeros(2, dtype=[("a", "f4")]))


def write_sharing_cases() -> None:
    x = torch.tensor([1.0, 2.0])
    program = torch.export.export(Twins(trains_both=True), (x,))
    export("state/twins.trained.pt2", program)
    twins = program.module()
    print("twins.trained.pt2 has the gradients", torch.autograd.grad(twins(x).sum(), [twins.fixed, twins.free]))

    lists = torch.jit.script(SharedLists())
    for name in ("lists.pt", "lists.called.pt"):
        script(f"state/{name}", lists)
        model = torch.jit.load(STATE / name)
        print(name, "gives", [model(x).tolist() for _ in range(3)])
        lists(x)
    layouts = torch.jit.script(Layouts())
    layouts.share()
    script("state/layouts.shared.pt", layouts)
    print("layouts.shared.pt grows to", torch.jit.load(STATE / "layouts.shared.pt").grow())

    script("state/unrecorded.pt", Unrecorded())
    with torch.autograd.forward_ad.dual_level():
        results = torch.jit.load(STATE / "unrecorded.pt")(torch.autograd.forward_ad.make_dual(x, 10 * x))
        print("unrecorded.pt has the tangents", [torch.autograd.forward_ad.unpack_dual(y).tangent for y in results])


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    STATE.mkdir(exist_ok=True)
    x = torch.randn(3, 2)
    np.savez(STATE / "x.npz", x=x.numpy(), label=np.array(["not", "numbers"]))
    block = torch.arange(12.0).view(3, 4)
    odd = {"part": {"columns": block.t()[1:3], "mask": (block > 5).t()}, "weight": nn.Parameter(block.bfloat16())}
    write("state/layouts.pth", lambda file: torch.save(odd, file))

    stream = Stream()
    script("state/stream.pt", stream)
    print("stream.pt gives", [stream(torch.tensor([1.0, 2.0]) * call).tolist() for call in (1, 2, 3)])

    network = Network()
    script("state/network.pt", network)
    script("state/network.traced.pt", torch.jit.trace(network.eval(), x, strict=False))
    script("state/network.frozen.pt", torch.jit.freeze(torch.jit.script(network)))
    export("state/network.pt2", torch.export.export(network, (x,)))
    save_results("network.eval", network(x))
    save_results("network.train", network.train()(x))
    script("state/network.traced_training.pt", torch.jit.trace(network, x, strict=False, check_trace=False))

    tuned = Network()
    tuned(x)
    save_state_dicts(tuned)
    save_results("tuned.eval", tuned.eval()(x))

    script("state/nested.pt", Nested())
    recurrent = Recurrent()
    script("state/recurrent.pt", recurrent)
    recurrent(x).sum().backward()
    save("recurrent", {f"grad.{name}": parameter.grad for name, parameter in recurrent.named_parameters()})
    write_special_cases()
    write_sharing_cases()


if __name__ == "__main__":
    main()
