"""The training steps of three scientific examples, beside the same steps in PyTorch."""

import math
import re
import subprocess
from argparse import Namespace
from collections.abc import Callable
from statistics import median

import torch
from timing import let_threads_rest, mean_ms, print_heading, print_row
from torch import Tensor, nn
from torch.nn import functional as F

Job = tuple[nn.Module, Callable[[], Tensor]]


def slopes(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def potential() -> Job:
    pair, atom, energy = nn.Linear(16, 32), nn.Linear(32, 32), nn.Linear(32, 1)
    centres = torch.linspace(0.4, 2, 16)
    positions = (0.65 * torch.cat([torch.eye(3), -torch.eye(3)]) + 0.1 * torch.randn(32, 6, 3)).requires_grad_()

    def distances() -> Tensor:
        return ((positions[:, None] - positions[:, :, None]).square().sum(-1) + torch.eye(6)).sqrt()

    morse = 0.5 * (1 - (1 - distances()).exp()).square().sum((1, 2))
    true_energies, true_gradients = morse.detach(), slopes(morse, positions).detach()

    def loss() -> Tensor:
        basis = (-10 * (distances()[..., None] - centres).square()).exp()
        energies = energy(F.silu(atom(F.silu(pair(basis)).mean(2)))).sum((1, 2))
        return F.mse_loss(energies, true_energies) + 10 * F.mse_loss(slopes(energies, positions), true_gradients)

    return nn.ModuleList([pair, atom, energy]), loss


def pinn() -> Job:
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    inside, edge = torch.rand(512, 2, requires_grad=True), torch.rand(96, 2)
    edge[:32, 0], edge[32:64, 1], edge[64:, 1] = 0, 0, 1
    known = (-0.1 * math.pi**2 * edge[:, 0]).exp() * (math.pi * edge[:, 1]).sin()

    def loss() -> Tensor:
        first = slopes(model(inside), inside)
        residuals = first[:, 0] - 0.1 * slopes(first[:, 1], inside)[:, 1]
        return residuals.square().mean() + F.mse_loss(model(edge).squeeze(1), known)

    return model, loss


class FourierLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(12, 16, 16, 2) / 16)
        self.pointwise = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        mixed = torch.einsum("nmi,mio->nmo", torch.fft.rfft(x, dim=1)[:, :12], torch.view_as_complex(self.weight))
        return F.gelu(torch.fft.irfft(mixed, x.size(1), dim=1) + self.pointwise(x))


def fourier_operator() -> Job:
    model = nn.Sequential(nn.Linear(1, 16), FourierLayer(), FourierLayer(), nn.Linear(16, 1))

    def loss() -> Tensor:
        a = torch.fft.irfft(torch.view_as_complex(0.25 * torch.randn(32, 4, 2)), 64, norm="forward")
        solutions = torch.fft.irfft(torch.fft.rfft(a.square()) / (1 + torch.arange(33.0).square() / 10))
        return F.mse_loss(model(a[..., None]).squeeze(-1), solutions)

    return model, loss


def pytorch_ms(job: Job, steps: int) -> float:
    model, loss = job
    parameters = list(model.parameters())
    adam = torch.optim.Adam(parameters, lr=0.005, fused=True)

    def step() -> float:
        adam.zero_grad()
        value = loss()
        torch.autograd.backward(value, inputs=parameters)
        adam.step()
        return float(value.item())

    return mean_ms(step, steps)


def example_ms(program: str) -> tuple[int, float]:
    """How many steps the example takes, and their mean time. It fails unless it reaches its goal."""
    printed = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    steps, time = re.findall(r"(\d+) steps of (\S+) ms", printed)[0]
    return int(steps), float(time)


def compare_science(args: Namespace) -> None:
    print_heading("ms a step", "PyTorch", *args.backend)
    for job in (potential, pinn, fourier_operator):
        rounds = []
        for _ in range(args.rounds):
            runs = [example_ms(args.bin / f"{job.__name__}_bench.{backend}") for backend in args.backend]
            rounds.append([pytorch_ms(job(), runs[0][0]), *(time for _, time in runs)])
            let_threads_rest()
        rival, *own = map(median, zip(*rounds, strict=True))
        print_row(job.__name__, rival, *(f"{time:.3g} ({rival / time:.2f}x)" for time in own))
