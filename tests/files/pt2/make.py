"""Exports small modules. NAME.safetensors has inputs and seeds, and under "expected." PyTorch's results."""

import copy
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, linalg, nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim

HERE = Path(__file__).parent
Results = list[Tensor]


class Operators(nn.Module):
    """One or two of each family of Kiln's operators."""

    def forward(self, x: Tensor, picture: Tensor, i: Tensor) -> Results:
        square, row, mask = x @ x.T + torch.eye(4), x[0], x > 0
        grid, index = picture[:, :2].permute(0, 2, 3, 1), i[:, None].expand(-1, 5)
        spectrum = torch.fft.rfft2(picture)
        return [
            *(x.atan2(row), x.fmod(0.7), x.clamp(-0.5, 0.5), (x.abs() + 1).lgamma(), x.erfc(), x.logaddexp(row)),
            *(i // -2, (i + 5) & 6, i**2, (i * 70).to(torch.int8).long(), torch.isin(i, i[:1]), x.tanh().asin()),
            *(x.roll(2, 1), x.repeat_interleave(2, 0), row.diag_embed(1), x.unfold(1, 2, 2), torch.kron(x, x[:2, :2])),
            *(x[i, i], x[mask], x.index_put((i,), x[:3] * 2), x.scatter_reduce(0, index, x[1:], "amax")),
            *(x.var(0), x.cummax(1).values, x.median(1).values, x.quantile(0.3), torch.bucketize(x, row.sort().values)),
            *(linalg.solve(square, x), linalg.cholesky(square), linalg.slogdet(square)[1], linalg.eigvalsh(square)),
            *(linalg.svdvals(x), linalg.pinv(x), linalg.matrix_exp(square / 9), linalg.qr(x)[1].abs(), x.norm(3, 1)),
            *(torch.fft.irfft2(spectrum * spectrum.conj().exp().reciprocal() / 9), torch.fft.fft(row, 37).abs()),
            *(F.conv_transpose2d(picture, picture.view(3, 1, 4, 6)), F.max_pool2d(picture, 2), F.unfold(picture, 2)),
            *(F.interpolate(picture, scale_factor=1.7, mode="bicubic"), F.pad(picture, (2, 1, 0, 1), "circular")),
            *(F.grid_sample(picture, grid, align_corners=False), F.group_norm(picture, 3), F.softplus(x, 2)),
            *(F.scaled_dot_product_attention(picture, picture, picture, is_causal=True), F.cross_entropy(x[:3], i)),
        ]


class Writes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.register_buffer("calls", torch.tensor(0), persistent=False)

    def forward(self, x: Tensor, count: Tensor) -> Results:
        y = x * 2
        before, turned = y[0], y.T
        y[:, 1:].mul_(3)
        turned[2] = x[:, 0]
        y.view(-1)[::4] += 1
        y.diagonal().sub_(x[1, :2])
        copied = turned.reshape(-1)
        copied.zero_()
        z = torch.complex(x, y.clone())
        z.imag[0] = 5
        with torch.no_grad():
            y[1, 1] = 7
            scale = y.abs().max()
            self.total += x.sum(0)
        self.calls += 1
        count.add_(2)
        return [before, turned / scale, copied, z.abs(), self.total * self.calls]


class Corners(nn.Module):
    """Where a plausible reading of the graph gives another result than PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.tensor([2.0, 3.0]))
        self.register_buffer("start", self.w.detach())
        self.lstm = nn.LSTM(2, 3, proj_size=1, bidirectional=True)
        self.stacked = nn.LSTM(2, 2, num_layers=2, bias=False, bidirectional=True)

    def forward(self, x: Tensor, wide: Tensor) -> Results:
        y, row = x * self.w, x[0] + 1
        with torch.no_grad():
            same = y.float()
        square = x.T @ x
        torch.einsum("ii->i", square).add_(1)
        grid = torch.meshgrid(row, x[1], indexing="ij")[0]
        row.mul_(2)
        tiny = torch.complex(x, x).detach() * 1e-25
        spectrum = torch.stft(x.flatten(), 4, 1, window=wide.float() + 1, return_complex=True)
        return [
            *(wide % 0.1, wide.detach() // 0.1, same * self.w * self.start, square, grid * 1, tiny.abs() * 1e25),
            *(linalg.eigvalsh(x[:2], "u"), (x + 0).fill_diagonal_(5), *x.detach().round().unique(True, True, True)),
            *(torch.istft(spectrum.sqrt().detach(), 4, 1, window=wide.float() + 1), self.lstm(x)[0]),
            *(self.stacked(x)[0], *self.stacked(x)[1]),
        ]


class Regression(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.dropout2d(x, 0.5).sum(1).squeeze()


class Loops(nn.Module):
    def forward(self, x: Tensor) -> Results:
        doubled = while_loop(lambda n, y: n < 3, lambda n, y: (n + 1, y * 2), (torch.tensor(0), x.detach()))[1]
        last, steps = scan(lambda state, row: (state * row, state + row), x[0].clone(), x)
        sums = associative_scan(lambda a, b: a + b, x.detach(), 0)
        branch = torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y * 2, (x,))
        return [doubled, last, steps, sums, map_rows(lambda row, w: row * w, x, x[1].clone()), branch]


class Classifier(nn.Module):
    """With batch norm, dropout and a tied weight."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.dropout = nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4), nn.Dropout(0.5)
        self.first, self.second, self.head = nn.Linear(36, 36), nn.Linear(36, 36, bias=False), nn.Linear(36, 5)
        self.second.weight = self.first.weight
        self.conv.bias.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        features = self.norm(self.conv(x)).relu_().flatten(1)
        return self.head(self.dropout(self.second(self.first(features).tanh()))).log_softmax(1)


class Potential(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 1)).double()

    def forward(self, positions: Tensor) -> Tensor:
        return self.net(positions - positions.mean(0)).sum() + torch.cdist(positions, positions + 1).log().sum()


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, total: Tensor) -> Tensor:
        total.add_(self.calls.add_(1))
        return self.calls * 1


class Pairs(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return y[1::2] + x if x.shape[0] % 3 == 1 else x


@torch.library.custom_op("mine::twist", mutates_args=())
def twist(x: Tensor, turns: int) -> Tensor:
    return x.roll(turns, 0)


twist.register_fake(lambda x, turns: torch.empty_like(x))


class Twisted(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return twist(x.i0(), 1)


class Bessel(nn.Module):
    def forward(self, x: Tensor) -> Results:
        return [x.i0() * 2, *x.clone().i0_().frexp(), linalg.eigvals(x.view(2, 2)).abs()]


def export(name: str, module: nn.Module, *inputs: Tensor, sizes: object = None, core: bool = False) -> None:
    program = torch.export.export(copy.deepcopy(module), copy.deepcopy(inputs), dynamic_shapes=sizes)
    program = program.run_decompositions() if core else program
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes:  # these name this machine's files
            node.meta = {key: value for key, value in node.meta.items() if key in ("val", "unbacked_bindings")}
    program.example_inputs = None
    torch.export.save(program, HERE / f"{name}.pt2")


def record(name: str, module: nn.Module, **inputs: Tensor) -> None:
    module = copy.deepcopy(module)
    versions = {key: x._version for key, x in module.named_buffers()}
    given = {key: x.clone().requires_grad_(x.is_floating_point()) for key, x in inputs.items()}
    outputs = {f"output_{n}": y for n, y in enumerate(torch.utils._pytree.tree_leaves(module(*given.values())))}
    seeds = {f"{key}.grad": torch.randn(y.shape, dtype=y.dtype) for key, y in outputs.items() if y.requires_grad}
    sum((outputs[key.removesuffix(".grad")] * seed).sum() for key, seed in seeds.items()).backward()
    leaves = given | dict(module.named_parameters())
    expected = outputs | {f"{key}.grad": x.grad for key, x in leaves.items() if x.grad is not None}
    expected |= {key: x for key, x in given.items() if x._version > 0} | {
        key: x for key, x in module.named_buffers() if x._version > versions[key]
    }
    save(name, inputs | seeds | {f"expected.{key}": y for key, y in expected.items()})


def save(name: str, tensors: dict[str, Tensor]) -> None:
    path = HERE / f"{name}.safetensors"
    save_file({key: x.detach().contiguous().clone() for key, x in tensors.items()}, path)
    path.chmod(0o644)


def export_and_record(name: str, module: nn.Module, **inputs: Tensor) -> None:
    export(name, module, *inputs.values())
    record(name, module, **inputs)


torch.manual_seed(0)
export_and_record(
    "operators", Operators(), x=torch.randn(4, 5), picture=torch.randn(1, 3, 4, 6) / 3, i=torch.tensor([3, 0, 2])
)
export_and_record("writes", Writes(), x=torch.randn(2, 3), count=torch.tensor([1, 2]))
export_and_record("loops", Loops(), x=torch.randn(4, 2))
export_and_record("bessel", Bessel(), x=torch.tensor([0.5, -2.0, 1.0, 0.3]))
export("twisted", Twisted(), torch.ones(3))
export("pairs", Pairs(), torch.ones(4), torch.ones(9), sizes=[{0: Dim.DYNAMIC(max=40)}, {0: Dim.DYNAMIC}])

classifier, pictures = Classifier(), torch.randn(6, 1, 8, 8)
export("classifier", classifier, pictures[:2], sizes=[{0: Dim("batch", max=77)}])
export("classifier_core", classifier, pictures[:2], sizes=[{0: Dim("batch", max=77)}], core=True)
evaluated = copy.deepcopy(classifier).eval()(pictures)
classifier(pictures)
save("classifier", {"x": pictures, "evaluated": evaluated} | dict(classifier.named_buffers()))

potential, positions = Potential(), torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
export("potential", potential, positions[:2].detach(), sizes=[{0: Dim.DYNAMIC(max=25)}])
forces = torch.autograd.grad(potential(positions), positions, create_graph=True)[0]
forces.square().sum().backward()
save("potential", {"positions": positions, "forces": forces, "net.0.weight.grad": potential.net[0].weight.grad})

corners = {"x": torch.randn(3, 2), "wide": torch.tensor([1.0, 0.5, -0.3, 0.25], dtype=torch.float64)}
export_and_record("corners", Corners(), **corners)
export("regression", Regression(), torch.ones(2, 64, 1, 1), sizes=[{0: Dim("batch")}], core=True)

surrogate = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
export("surrogate", surrogate, torch.ones(2, 3), sizes=[{0: Dim("batch")}])
export("counter", Counter(), torch.zeros(2))

torch.jit.trace(nn.Identity(), torch.ones(1)).save(str(HERE / "script.pt"))
