"""Trains one model from the same weights and batch in Kiln and in PyTorch."""

import copy
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from plain_twins import Config, Gpt, Llama, resnet50
from timing import let_threads_rest, median_ms
from torch import Tensor, nn
from twins import Lstm

Sizes = dict[str, tuple[list[int], Config]]
GPT = ("vocab_size", "n_positions", "n_embd", "n_layer", "n_head")
LLAMA = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
LSTM = ("vocab_size", "embedding_size", "hidden_size")

# The batch and the config of each model. The large ones keep a GPU busy.
LARGE: Sizes = {
    "resnet50": ([64, 3, 224, 224], {"classes": 1000}),
    "gpt": ([8, 512], dict(zip(GPT, (50304, 512, 768, 12, 12), strict=True))),
    "llama": ([8, 512], dict(zip(LLAMA, (32000, 768, 2048, 12, 12, 4), strict=True))),
    "lstm": ([64, 256], dict(zip(LSTM, (256, 512, 1024), strict=True))),
}
SMALL: Sizes = {
    "resnet50": ([8, 3, 96, 96], {"classes": 10}),
    "gpt": ([8, 128], dict(zip(GPT, (256, 128, 256, 4, 4), strict=True))),
    "llama": ([4, 128], dict(zip(LLAMA, (2048, 384, 1024, 4, 6, 2), strict=True))),
    "lstm": ([16, 128], dict(zip(LSTM, (256, 128, 256), strict=True))),
}
MAKERS: dict[str, Callable[[Config], nn.Module]] = {
    "resnet50": resnet50,
    "gpt": Gpt,
    "llama": Llama,
    "lstm": lambda config: Lstm(**config),
}
EXACT_STEPS = 3
# A new LSTM has so small gradients that lesser steps would be lost in the rounding of its weights.
EXACT_RATES = {"resnet50": 0.01, "gpt": 0.01, "llama": 0.01, "lstm": 3.0}
MOST_SECONDS = 300


def flat_weights(model: nn.Module) -> Tensor:
    return torch.cat([weight.detach().flatten().cpu() for weight in model.parameters()])


class Errors(NamedTuple):
    """How far weights end from those of f64, as a share of the way that those have moved."""

    overall: float
    worst_parameter: float


@dataclass
class Bench:
    program: Path
    folder: Path
    device: str
    # ATen warns where it leaves a fast path.
    warnings: set[str] = field(default_factory=set)


class Trial:
    def __init__(self, bench: Bench, name: str, sizes: Sizes) -> None:
        self.bench, self.name = bench, name
        self.shape, self.config = sizes[name]
        torch.manual_seed(0)
        self.model = MAKERS[name](self.config)
        if name == "resnet50":
            self.input, self.labels = torch.randn(self.shape), torch.randint(self.config["classes"], self.shape[:1])
        else:
            self.input, labels = torch.randint(self.config["vocab_size"], [2, *self.shape])
            self.labels = labels.flatten()

    def write(self, name: str, values: Tensor) -> str:
        path = self.bench.folder / name
        path.unlink(missing_ok=True)
        torch.from_file(str(path), shared=True, size=values.numel(), dtype=values.dtype).copy_(values.flatten())
        return str(path)

    def in_kiln(self, precision: str, **what: float) -> dict[str, float]:
        no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop") if self.name == "gpt" else (), 0)
        job = {
            "model": self.name,
            "config": json.dumps(self.config | no_dropout),
            "device": self.bench.device,
            "precision": precision,
            "shape": self.shape,
            "input_file": self.write("input", self.input),
            "labels_file": self.write("labels", self.labels),
            "weights_file": self.write("weights", flat_weights(self.model)),
        }
        job_file = self.bench.folder / "job.json"
        job_file.write_text(json.dumps(job | what))
        done = subprocess.run(
            [self.bench.program, job_file], capture_output=True, text=True, check=False, timeout=MOST_SECONDS
        )
        if done.returncode != 0:
            raise RuntimeError(f"Kiln ended with {done.returncode}: {done.stderr.strip()}")
        self.bench.warnings.update(done.stderr.splitlines())
        result: dict[str, float] = json.loads(done.stdout)
        return result

    def pytorch_step(self, precision: str, is_exact: bool) -> tuple[nn.Module, Callable[[], float]]:
        """A copy of the model, and a function that takes a batch from the host, trains on it and reads the loss."""
        device = torch.device(self.bench.device)
        dtype = torch.float64 if precision == "f64" else torch.float32
        model, x = copy.deepcopy(self.model).to(device, dtype), self.input
        if x.is_floating_point():
            model, x = model.to(memory_format=torch.channels_last), x.to(dtype, memory_format=torch.channels_last)
        if is_exact:
            optimizer = torch.optim.SGD(model.parameters(), EXACT_RATES[self.name], momentum=0.9)
        else:
            optimizer = torch.optim.Adam(model.parameters(), fused=True)
        torch.backends.cudnn.allow_tf32 = not is_exact

        def upload(values: Tensor) -> Tensor:
            return values.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else values

        def step() -> float:
            batch, labels = upload(x), upload(self.labels)
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
                loss = nn.functional.cross_entropy(model(batch).flatten(0, -2), labels)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return model, step

    def trained_by_pytorch(self, precision: str) -> Tensor:
        model, step = self.pytorch_step(precision, is_exact=True)
        for _ in range(EXACT_STEPS):
            step()
        return flat_weights(model)

    def errors(self, precision: str) -> tuple[Errors, Errors]:
        """Those of PyTorch and of Kiln."""
        exact = self.trained_by_pytorch("f64")
        self.in_kiln(precision, exact_steps=EXACT_STEPS, lr=EXACT_RATES[self.name])
        kiln = torch.from_file(str(self.bench.folder / "weights"), size=exact.numel(), dtype=torch.float32)
        sizes = [weight.numel() for weight in self.model.parameters()]

        def distances(weights: Tensor) -> Tensor:
            return torch.stack([part.norm() for part in (weights - exact).split(sizes)])

        def errors_of(weights: Tensor) -> Errors:
            off, moved = distances(weights), distances(flat_weights(self.model))
            return Errors(float(off.norm() / moved.norm()), float((off / moved).max()))

        return errors_of(self.trained_by_pytorch(precision)), errors_of(kiln)

    def times(self, precision: str, seconds: float, rounds: int) -> tuple[float, float]:
        """The milliseconds of PyTorch's step and of Kiln's. They take turns, and each has the device to itself."""
        pytorch, kiln = [], []
        for _ in range(rounds):
            pytorch.append(median_ms(self.pytorch_step(precision, is_exact=False)[1], seconds))
            torch.cuda.empty_cache()
            let_threads_rest()
            kiln.append(self.in_kiln(precision, seconds=seconds)["step_ms"])
        return median(pytorch), median(kiln)
