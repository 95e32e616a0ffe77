"""Writes one model with a node of each operator, and what ONNX Runtime, or else ONNX's reference, computes for them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

HERE = Path(__file__).parent
OPSETS = [helper.make_opsetid("", 26)]
random = np.random.default_rng(0)
nodes, stored, results = [], [], {}


def floats(*shape: int, low: float = -2, high: float = 2) -> np.ndarray:
    return np.asarray(random.uniform(low, high, shape), np.float32)


def whole(*shape: int, low: int = -9, high: int = 9, dtype: type = np.int64) -> np.ndarray:
    return np.asarray(random.integers(low, high, shape), dtype)


def model_of(steps: list, tensors: list, outputs: list) -> onnx.ModelProto:
    return helper.make_model(
        helper.make_graph(steps, "operators", [], outputs, tensors), opset_imports=OPSETS, ir_version=10
    )


def case(operator: str, *inputs: object, outputs: int = 1, **attributes: object) -> None:
    """Lists and numbers are i64 or f32."""
    name = f"{operator}{len(nodes)}"
    arrays = {f"{name}.{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    tensors = [
        numpy_helper.from_array(x.astype(np.float32) if x.dtype == float else x, key) for key, x in arrays.items()
    ]
    made = [f"{name}/{i}" for i in range(outputs)]
    node = helper.make_node(
        operator, ["" if x is None else f"{name}.{i}" for i, x in enumerate(inputs)], made, **attributes
    )
    model = model_of([node], tensors, [onnx.ValueInfoProto(name=each) for each in made])
    try:
        values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    except Exception:  # it has no kernel for this one, and its errors share no base class
        values = ReferenceEvaluator(model).run(None, {})
    nodes.append(node)
    stored.extend(tensors)
    results.update({key: np.array(value, order="C") for key, value in zip(made, values, strict=True)})


def elementwise() -> None:
    for name in ["Abs", "Neg", "Sign", "Exp", "Sin", "Cos", "Tan", "Tanh", "Sigmoid", "Erf", "Floor", "Ceil", "Round"]:
        case(name, floats(5))
    for name in ["Reciprocal", "Sinh", "Cosh", "Relu", "LeakyRelu", "Elu", "Selu", "Softplus", "Mish", "Gelu", "Celu"]:
        case(name, floats(5))
    for name in ["HardSigmoid", "HardSwish", "Softsign", "Identity", "Dropout", "Shape", "Size", "NonZero"]:
        case(name, floats(2, 3) * 3)
    for name in ["Atan", "Asinh"]:
        case(name, [-1e30, -7.0, -1.0, 0.0, 0.3, 2.0])
    for name in ["Asin", "Acos"]:
        case(name, [-1.0, -0.6, 0.0, 0.99, 1.0])
    for name in ["Log", "Sqrt", "Acosh"]:
        case(name, floats(4, low=1, high=9))
    for name in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "PRelu", "Less", "Greater"]:
        case(name, floats(2, 3), floats(3))
    for name in ["Div", "Mod", "Equal", "LessOrEqual", "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        case(name, [7, -7, 7, -7, 2], [2, 2, -2, -2, 2])
    for name in ["And", "Or", "Xor"]:
        case(name, [True, True, False], [[True], [False]])
    case("Atanh", floats(4) / 2)
    case("Gelu", floats(4), approximate="tanh")
    case("Not", [True, False])
    case("IsNaN", [1.0, np.nan])
    case("IsInf", [1.0, np.inf, -np.inf], detect_negative=0)
    case("Mod", [7.5, -1e10], [2.0, 3.0], fmod=1)
    case("Pow", [3, -2], [30, 3])
    case("Pow", floats(3), 2)
    case("Add", np.int8([100, -100]), np.int8([100, -100]))
    case("BitwiseNot", np.uint8([0, 5]))
    case("BitShift", np.uint8([129, 5]), np.uint8([1, 2]), direction="LEFT")
    case("BitCast", [1.0, -2.5], to=onnx.TensorProto.INT32)
    case("Cast", [200, -3], to=onnx.TensorProto.INT8)
    case("CastLike", [2.7, -2.7], [1])
    case("Clip", floats(6), None, 0.5)
    case("Where", [True, False], floats(3, 1), floats(2))


def reductions() -> None:
    for name in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        case("Reduce" + name, floats(2, 3, 2, low=0.1), [0, -1], keepdims=0)
    for name in ["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"]:
        case(name, floats(3, 2), axis=0)
    for name in ["CumSum", "CumProd"]:
        case(name, floats(2, 5), 1, exclusive=1, reverse=1)
    case("ArgMax", [[1.0, 3.0, 3.0]], axis=1, select_last_index=1)
    case("ArgMin", floats(3, 2), keepdims=0)
    case("TopK", floats(2, 5), [2], outputs=2, largest=0)
    case("Unique", [[2, 1], [0, 5], [2, 1]], outputs=4, axis=0, sorted=0)


def arranging() -> None:
    case("Constant", value_floats=[1.5, 2.0])
    case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(np.int32([7])))
    case("Range", 5, -4, -3)
    case("EyeLike", floats(2, 4), k=1)
    case("Trilu", floats(2, 3, 3), -1, upper=0)
    case("OneHot", [1, -1, 7], 3, [2.0, 5.0], axis=0)
    case("Reshape", floats(2, 3, 2), [0, -1])
    case("Flatten", floats(2, 3, 2), axis=-1)
    case("Squeeze", floats(1, 3, 1))
    case("Unsqueeze", floats(2, 3), [-1, 0])
    case("Transpose", floats(2, 3, 2))
    case("Expand", floats(3, 1), [2, 1, 2])
    case("Tile", floats(2, 2), [2, 3])
    case("Concat", floats(2, 1), floats(2, 0), floats(2, 2), axis=-1)
    case("Split", floats(7), outputs=3, num_outputs=3)
    case("Slice", floats(4, 5), [-1, 1], [-99, 99], [1, 0], [-2, 2])
    for mode in ["constant", "reflect", "edge", "wrap"]:
        case("Pad", floats(3, 4), [1, 2, 0, 1], mode=mode)
    case("Pad", floats(3, 4), [-1, 2], 5.0, [-1])
    case("DepthToSpace", floats(1, 8, 1, 2), blocksize=2, mode="CRD")
    case("SpaceToDepth", floats(1, 2, 2, 4), blocksize=2)
    case("Gather", floats(2, 3), [[-1], [0]], axis=1)
    case("GatherElements", floats(2, 3), [[-1, 0]], axis=1)
    case("GatherND", floats(2, 3, 2), [[1], [-1]], batch_dims=1)
    case("ScatterElements", floats(2, 3), [[1, 1]], floats(1, 2), axis=1, reduction="mul")
    case("ScatterND", floats(3, 2), [[2], [0]], floats(2, 2))
    case("TensorScatter", floats(2, 3, 2), floats(2, 2, 2), [0, 2], mode="circular")
    case("Compress", floats(3, 2), [True, False, True], axis=0)
    case("ReverseSequence", floats(3, 2), [2, 3])


def layers() -> None:
    x = floats(1, 4, 5, 4)
    case("MatMul", whole(2, 2, 3), whole(3))
    case("Gemm", floats(3, 2), floats(3, 4), floats(1, 4), transA=1, alpha=0.5, beta=2.0)
    case("Einsum", floats(2, 3, 3), floats(3, 4), floats(2, 4), equation="...ii,ij,...j->j...")
    case("Det", floats(2, 3, 3))
    case("Conv", x, floats(2, 2, 2, 3), floats(2), group=2, strides=[2, 1], auto_pad="SAME_LOWER")
    case("ConvTranspose", x, floats(4, 1, 2, 3), floats(1), strides=[2, 1], pads=[1, 0, 0, 2], output_padding=[1, 0])
    case("DeformConv", x, floats(2, 4, 3, 3), floats(1, 36, 3, 2), floats(2), floats(1, 18, 3, 2), offset_group=2)
    case("Col2Im", floats(1, 4, 6), [3, 3], [2, 2], pads=[0, 1, 0, 0])
    case("MaxPool", x, outputs=2, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, storage_order=1)
    case("MaxPool", x, kernel_shape=[3, 3], pads=[2, 0, 0, 2])
    case("AveragePool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 2])
    case("AveragePool", x, kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 0, 0, 0])
    case("LpPool", x, kernel_shape=[2, 3], p=3)
    case("MaxUnpool", floats(1, 1, 2), [[[1, 2]]], kernel_shape=[2], strides=[2])
    for name in ["GlobalMaxPool", "GlobalAveragePool"]:
        case(name, x)
    case("BatchNormalization", x, floats(4), floats(4), floats(4), floats(4, low=0.1))
    case("InstanceNormalization", x, floats(4), floats(4))
    case("GroupNormalization", x, floats(4), floats(4), num_groups=2)
    case("LayerNormalization", floats(2, 3), floats(3), floats(3), outputs=3)
    case("RMSNormalization", floats(2, 3), floats(3))
    case("LRN", x, size=3, alpha=0.5)
    case("Attention", floats(1, 4, 3, 2), floats(1, 2, 3, 2), floats(1, 2, 3, 2), is_causal=1)
    lengths, both = np.int32([3, 1]), {"hidden_size": 2, "direction": "bidirectional"}
    for name, gates in [("LSTM", 8), ("GRU", 6), ("RNN", 2)]:
        weights = floats(2, gates, 3), floats(2, gates, 2), floats(2, 2 * gates)
        case(name, floats(3, 2, 3), *weights, lengths, floats(2, 2, 2), outputs=2 + (name == "LSTM"), **both)
    case("LSTM", floats(3, 2, 3), floats(1, 8, 3), floats(1, 8, 2), None, None, None, None, floats(1, 6), hidden_size=2)


def sampling() -> None:
    x = floats(1, 1, 5, 4)
    for mode in ["nearest", "linear", "cubic"]:
        case("Resize", x, None, [1.0, 1.0, 0.6, 1.5], mode=mode)
        case("GridSample", x, floats(1, 2, 3, 2), mode=mode, padding_mode="reflection")
    case("Resize", x, None, None, [2, 3], axes=[2, 3], mode="linear", antialias=1)
    case("RoiAlign", x, [[0.0, 0.5, 3.0, 4.0]], [0], output_height=2, output_width=2)
    case("NonMaxSuppression", floats(1, 6, 4), floats(1, 2, 6), [3], [0.1])
    case("DFT", floats(1, 5, 2), inverse=1)
    case("STFT", floats(1, 9, 1), 2, floats(4))


def quantized() -> None:
    signed, unsigned = {"low": -128, "high": 128, "dtype": np.int8}, {"low": 0, "high": 256, "dtype": np.uint8}
    case("QuantizeLinear", floats(2, 3), [0.01, 0.5], whole(2, **signed), axis=0)
    case("DequantizeLinear", whole(2, 4, **signed), floats(2, 2), whole(2, 2, **signed), block_size=2)
    case("DynamicQuantizeLinear", floats(6), outputs=3)
    case("MatMulInteger", np.full((1, 601), 255, np.uint8), np.full((601, 1), 253, np.uint8))
    case("ConvInteger", whole(1, 2, 4, **unsigned), whole(2, 2, 2, **unsigned), np.uint8(7), pads=[1, 0])
    a, b = np.uint8(120), np.uint8(130)
    case("QLinearMatMul", whole(2, 3, **unsigned), 0.02, a, whole(3, 2, **unsigned), 0.03, b, 0.1, a)
    case("QLinearConv", whole(1, 2, 4, **unsigned), 0.02, a, whole(2, 2, 2, **unsigned), [0.03, 0.01], b, 0.1, a)


for family in (elementwise, reductions, arranging, layers, sampling, quantized):
    family()
described = [
    helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), None) for key, x in results.items()
]
onnx.save(model_of(nodes, stored, described), HERE / "operators.onnx")
save_file(results, HERE / "operators.safetensors")
