"""Inference from an ONNX file: by ONNX Runtime, by OpenVINO, and by Kiln."""

import warnings
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import openvino
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from twins import Transformer


def export(model: nn.Module, x: Tensor, folder: Path) -> tuple[Path, Path]:
    """Returns the model's file and its input's."""
    paths = folder / "model.onnx", folder / "input.safetensors"
    if isinstance(model, Transformer):
        model.model.set_attn_implementation("eager")  # the exporter does not take grouped queries otherwise
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), (x,), paths[0], input_names=["input"], opset_version=18, dynamo=False)
    save_file({"input": x}, paths[1])
    return paths


def engine_steps(path: Path, x: Tensor, threads: int) -> dict[str, Callable[[], object]]:
    feed = {"input": x.numpy()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    # By default OpenVINO computes in bf16 where it can, and leaves out a core's second thread.
    properties = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    # Pinning would also bind this process, and so the contestants that it starts.
    request = openvino.compile_model(path, "CPU", properties | {"ENABLE_CPU_PINNING": False}).create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, feed),
        "OpenVINO": lambda: request.infer(feed, share_outputs=True),
    }
