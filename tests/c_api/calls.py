"""Calls the C interface through ctypes. Takes the library, and the folder of the test's files."""

import ctypes
import json
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

library, files = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2])
library.kiln_last_error.restype = ctypes.c_char_p
DTYPES = {"float32": 1, "float64": 2, "int64": 5}
SGD, ADAM = 0, 1
MSE, CROSS_ENTROPY = 0, 2
Sizes = ctypes.c_int64 * 8


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", Sizes),
        ("strides", Sizes),
    )


class Port(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("dtype", ctypes.c_int32), ("rank", ctypes.c_int32), ("shape", Sizes))


def for_c(argument):
    if isinstance(argument, list):
        assert all(any(x.strides) or x.size <= 1 for x in argument), "strides that are all 0 mean row-major order"
        strides = [Sizes(*(step // x.itemsize for step in x.strides)) for x in argument]
        each = [
            Array(x.ctypes.data, DTYPES[x.dtype.name], x.ndim, Sizes(*x.shape), steps)
            for x, steps in zip(argument, strides, strict=True)
        ]
        return (Array * len(each))(*each)
    if isinstance(argument, Path):
        return bytes(argument)
    return ctypes.c_double(argument) if isinstance(argument, float) else argument


def call(name, *arguments):
    if getattr(library, f"kiln_{name}")(*map(for_c, arguments)) != 0:
        raise RuntimeError(library.kiln_last_error().decode())


def opened(source):
    model = ctypes.c_void_p()
    if isinstance(source, bytes):
        call("open_memory", source, ctypes.c_size_t(len(source)), ctypes.byref(model))
    else:
        call("open", source, ctypes.byref(model))
    return model


def run(model, x):
    port = Port()
    call("output_shapes", model, [x], 1, ctypes.byref(port), 1)
    y = np.empty(port.shape[: port.rank], np.float32, order="F")
    call("run", model, [x], 1, [y], 1)
    return y


def train(model, x, loss, target):
    value = ctypes.c_double()
    call("train", model, [x], 1, loss, [target], ctypes.byref(value))
    return value.value


def recorded(path):
    """The f32 and f64 tensors of a safetensors file."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    types = {"F32": np.float32, "F64": np.float64}
    return {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], types[entry["dtype"]])
        .reshape(entry["shape"])
        .copy()
        for name, entry in json.loads(content[8:start]).items()
        if entry.get("dtype") in types
    }


class Calls(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_gradients_are_pytorchs(self):
        expected = recorded(files / "pt2/potential.safetensors")
        model = opened((files / "pt2/potential.pt2").read_bytes())
        x, forces = np.asfortranarray(expected["positions"]), np.zeros((10, 3))
        call("input_gradients", model, [x], [forces[::2]], 1, [np.empty(())], [np.ones(())], 1)
        np.testing.assert_allclose(forces[::2], expected["forces"], rtol=1e-9)
        self.assertFalse(forces[1::2].any())

    def test_training_moves_batch_norm_as_in_pytorch_and_a_bad_batch_leaves_no_trace(self):
        expected = recorded(files / "pt2/classifier.safetensors")
        model, x = opened(files / "pt2/classifier.pt2"), expected["x"]
        target = np.zeros((6, 5), np.float32)
        call("set_optimizer", model, ADAM, 0.01, 0.0)
        with self.assertRaisesRegex(RuntimeError, "the gradient of .* is NaN"):
            train(model, x * np.nan, MSE, target)
        with self.assertRaisesRegex(RuntimeError, "takes logits"):
            train(model, x, CROSS_ENTROPY, np.zeros(6, np.int64))
        with self.assertRaisesRegex(RuntimeError, "no step was taken"):
            train(model, x[:0], MSE, target[:0])
        call("forward", model, [x * np.nan], 1, [np.empty_like(target)], 1)
        np.testing.assert_allclose(run(model, x), expected["evaluated"], atol=1e-5)

        first = train(model, x, MSE, target - 1.6)
        call("save", model, self.folder / "weights.safetensors")
        saved = recorded(self.folder / "weights.safetensors")
        np.testing.assert_allclose(saved["norm.running_mean"], expected["norm.running_mean"], atol=1e-6)
        self.assertLess([train(model, x, MSE, target - 1.6) for _ in range(40)][-1], first / 2)
        call("load_weights", model, self.folder / "weights.safetensors")
        self.assertGreater(train(model, x, MSE, target - 1.6), first / 2)

    def test_state_moves_on_only_with_results_and_a_written_input_comes_out(self):
        model, total = opened(files / "pt2/counter.pt2"), np.zeros(2, np.float32)
        y, port = np.empty(2, np.float32), Port()
        call("output_shapes", model, [total], 1, ctypes.byref(port), 1)
        with self.assertRaisesRegex(RuntimeError, "output 0 is f32"):
            call("run", model, [total], 1, [y[:1]], 1)
        for _ in range(3):
            call("run", model, [total], 1, [y, total], 2)
        self.assertEqual((y.tolist(), total.tolist()), ([3, 3], [6, 6]))

    def test_a_published_model_and_a_run_train_and_come_back_from_memory(self):
        tokens = np.array([[1, 5, 7, 2], [1, 9, 3, 2]])
        port = Port()
        call("input", opened(files / "table_v2"), 0, ctypes.byref(port))
        samples = np.random.default_rng(0).normal(size=(2, *port.shape[1 : port.rank])).astype(np.float32)
        for source, x in ((files / "models/bert", tokens), (files / "table_v2", samples)):
            model, labels = opened(source), np.array([0, 1])
            call("set_optimizer", model, SGD, 0.01, 0.0)
            before = run(model, x)
            train(model, x, CROSS_ENTROPY, labels)
            after = run(model, x)
            self.assertFalse(np.allclose(before, after))
            call("save", model, self.folder / "trained.safetensors")
            again = opened((self.folder / "trained.safetensors").read_bytes())
            np.testing.assert_allclose(run(again, x), after, atol=1e-6)

            plan, y = ctypes.c_void_p(), np.empty_like(after)
            call("plan_create", again, [x], 1, [y], 1, ctypes.byref(plan))
            call("plan_run", plan, [x], 1, [y], 1)
            np.testing.assert_allclose(y, after, atol=1e-5)

    def test_an_onnx_file_opens_from_memory_and_is_written_again(self):
        model = opened((files / "onnx/operators.onnx").read_bytes())
        call("save", model, self.folder / "again.onnx")
        counts = ctypes.c_int(), ctypes.c_int()
        for each, count in zip((model, opened(self.folder / "again.onnx")), counts, strict=True):
            call("output_count", each, ctypes.byref(count))
        self.assertEqual(counts[0].value, counts[1].value)
        self.assertGreater(counts[0].value, 1)
        with self.assertRaisesRegex(RuntimeError, "no ONNX model"):
            opened(b"nothing of the kind")


unittest.main(argv=sys.argv[:1])
