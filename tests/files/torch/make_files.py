"""Writes the files in this folder, which tests/weights/torch_file.cpp reads. It needs PyTorch and NumPy."""

from argparse import Namespace
from collections import OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import torch


def save(name: str, value: object, *, legacy: bool = False, protocol: int = 2) -> None:
    torch.save(value, Path(__file__).parent / name, pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy)


grid = torch.arange(24.0).reshape(2, 3, 4)
row = torch.tensor([-2, 0, 3])
tensors = OrderedDict(
    f32=row.float(),
    f64=row.double(),
    f16=row.half(),
    bf16=row.bfloat16(),
    i64=row,
    i8=row.to(torch.int8),
    u16=torch.tensor([65535, 0, 3], dtype=torch.uint16),
    bool=row.bool(),
    scalar=torch.tensor(7),
    empty=torch.zeros(0, 3),
    parameter=torch.nn.Parameter(row.float()),
    grid=grid,
    tied=grid,
    transposed=grid.permute(2, 0, 1),
    sliced=grid[1, 1:, ::2],
    tail=grid[1],
    expanded=grid[0, :, :1].expand(3, 2),
)
save("tensors.pt", tensors)
save("tensors_legacy.pt", tensors, legacy=True)

layer = torch.nn.Linear(2, 1)
layer.load_state_dict({"weight": torch.tensor([[1.0, 2.0]]), "bias": torch.tensor([3.0])})
weights = layer.state_dict()
extras = {
    "epoch": 3,
    "seed": 2**70,
    "loss": np.float64(0.5),
    "counts": np.arange(3),
    "tags": {"a"},
    "totals": defaultdict(int, a=1),
    "args": Namespace(rate=0.1),
    "device": torch.device("cpu"),
    "version": torch.__version__,
    "optimizer": {"state": {0: {"moment": torch.ones(2, dtype=torch.complex64)}}},
}
save("under_state_dict.pt", {**extras, "state_dict": weights})
save("under_model.pt", {**extras, "model": weights}, legacy=True, protocol=3)
wrapped = {f"module._orig_mod.{name}": tensor for name, tensor in weights.items()}
save("under_model_state_dict.pt", {**extras, "model_state_dict": wrapped}, protocol=5)

save("whole_model.pt", layer)
save("complex.pt", {"z": torch.ones(2, dtype=torch.complex64)})
save("sparse.pt", {"s": torch.eye(2).to_sparse()})

torch.serialization.set_crc32_options(False)
save("no_checksums.pt", weights)
