"""Builds the models in PyTorch and saves them as archives, with inputs and the results of eager PyTorch."""

import dataclasses
import importlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Loaded by name, so that type checking does not need them installed.
torch: Any = importlib.import_module("torch")
safetensors: Any = importlib.import_module("safetensors.torch")
nn: Any = torch.nn


def two_convolutions(inputs: int, outputs: int) -> Any:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class Residual(nn.Module):  # type: ignore[misc]
    """Ends in add and relu, the pair that `fuse-add-relu` joins."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = two_convolutions(inputs, outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Any) -> Any:
        return torch.relu(self.body(x) + self.shortcut(x))


class UNet(nn.Module):  # type: ignore[misc]
    """Four levels of residual blocks. It goes up by transposed convolution, and last by interpolation."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(Residual(*pair) for pair in zip((3, *widths), widths, strict=False))
        self.grow, self.up = nn.ModuleList(), nn.ModuleList()
        for wide, narrow in zip(widths[:0:-1], widths[-2::-1], strict=True):
            last = narrow == widths[0]
            interpolate = nn.Upsample(scale_factor=2.0, mode="bilinear")
            self.grow.append(interpolate if last else nn.ConvTranspose2d(wide, narrow, 2, stride=2))
            self.up.append(Residual(narrow + (wide if last else narrow), narrow))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(torch.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class Logits(nn.Module):  # type: ignore[misc]
    """A language model as a function from tokens to one tensor."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(input_ids=x, use_cache=False).logits


def calibrated(model: Any, size: int) -> tuple[Any, Any]:
    """Fresh batch norms are the identity, which would check nothing. These get random gains and shifts, and
    the statistics of a random batch, so that the signal reaches the last layer."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_(0, 0.3)
    model.train()(torch.randn(2, 3, size, size))
    return model, torch.randn(1, 3, size, size)


def from_torchvision(name: str) -> tuple[Any, Any]:
    return calibrated(importlib.import_module("torchvision.models").get_model(name), 224)


def distilgpt2() -> tuple[Any, Any]:
    transformers, name = importlib.import_module("transformers"), "distilbert/distilgpt2"
    text = "A compiler that fuses a chain of small operations reads its inputs once and writes its results once."
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    return Logits(transformers.AutoModelForCausalLM.from_pretrained(name)), tokens


@dataclasses.dataclass(frozen=True)
class Model:
    build: Callable[[], tuple[Any, Any]]
    forms: tuple[str, ...] = ("traced.pt", "exported.pt2")


MODELS = {
    "resnet18": Model(lambda: from_torchvision("resnet18"), ("traced.pt", "scripted.pt", "exported.pt2")),
    "mobilenet_v3_small": Model(lambda: from_torchvision("mobilenet_v3_small")),
    "unet": Model(lambda: calibrated(UNet(), 256)),
    "distilgpt2": Model(distilgpt2),
}


def build(name: str) -> tuple[Any, Any]:
    """The model, ready for inference, and an input."""
    torch.manual_seed(0)
    with torch.no_grad():
        model, x = MODELS[name].build()
    return model.eval(), x


def save(name: str, folder: Path) -> None:
    """Writes NAME.FORM for each form, and NAME.safetensors with the input `x` and the result `out0`.
    Does nothing if the last of these is there already."""
    tensors = folder / f"{name}.safetensors"
    if tensors.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, x = build(name)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for form in MODELS[name].forms:
            path = folder / f"{name}.{form}"
            if form == "exported.pt2":
                torch.export.save(torch.export.export(model, (x,)), path)
            elif form == "scripted.pt":
                torch.jit.script(model).save(path)
            else:
                torch.jit.trace(model, x, check_trace=False).save(path)
        safetensors.save_file({"x": x, "out0": model(x).contiguous()}, tensors)
