"""Kiln's models in PyTorch, for timing. Only their layers matter here, not their names."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

CLASSES = 10
TOKENS = 256
# Tokens are [N, T]. The transformers have the sizes in `transformer`.
SHAPES = {
    "mlp": (32, 1, 28, 28),
    "cnn": (64, 1, 28, 28),
    "cnn3d": (8, 1, 32, 32, 32),
    "resnet18": (8, 3, 224, 224),
    "resnet50": (4, 3, 224, 224),
    "mobilenet_v2": (8, 3, 224, 224),
    "lstm": (16, 128),
    "gpt": (8, 256),
    "llama": (2, 256),
    "bert": (16, 32),
    "vit": (4, 3, 224, 224),
}
DEMOS = ("mlp", "cnn", "cnn3d")
TRANSFORMERS = ("gpt", "llama", "bert", "vit")


def conv_norm(axes: int, narrow: int, wide: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    conv, norm = (nn.Conv3d, nn.BatchNorm3d) if axes == 3 else (nn.Conv2d, nn.BatchNorm2d)
    return [conv(narrow, wide, kernel, stride, kernel // 2, groups=groups, bias=False), norm(wide)]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def dense_head(features: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(features, 128), relu(), nn.Linear(128, CLASSES)]


def pooled_head(features: int, *before_last: nn.Module) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), *before_last, nn.Linear(features, CLASSES)]


class Residual(nn.Module):
    def __init__(self, body: Sequence[nn.Module], skip: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + self.skip(x)
        return y


def resnet(channels: int, depths: Sequence[int], has_bottlenecks: bool) -> list[nn.Module]:
    layers = [*conv_norm(2, channels, 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, depth in enumerate(depths):
        width = 64 << stage
        out = 4 * width if has_bottlenecks else width
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            if has_bottlenecks:
                body = [*conv_norm(2, channels, width, 1), relu(), *conv_norm(2, width, width, 3, stride), relu()]
                body += conv_norm(2, width, out, 1)
            else:
                body = [*conv_norm(2, channels, width, 3, stride), relu(), *conv_norm(2, width, out)]
            layers += [Residual(body, conv_norm(2, channels, out, 1, stride) if channels != out else ()), relu()]
            channels = out
    return layers + pooled_head(channels)


def mobilenet_v2(channels: int) -> list[nn.Module]:
    def unit(narrow: int, wide: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        return [*conv_norm(2, narrow, wide, kernel, stride, groups), nn.ReLU6(inplace=True)]

    layers = [*unit(channels, 32, 3, 2), *unit(32, 32, 3, 1, 32), *conv_norm(2, 32, 16, 1)]
    channels = 16
    for out, depth, first_stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for block in range(depth):
            wide = 6 * channels
            body = unit(channels, wide, 1) + unit(wide, wide, 3, 1 if block else first_stride, wide)
            body += conv_norm(2, wide, out, 1)
            layers += [Residual(body)] if block else body
            channels = out
    return layers + unit(channels, 1280, 1) + pooled_head(1280, nn.Dropout(0.2))


class Lstm(nn.Module):
    def __init__(self, vocab_size: int = TOKENS, embedding_size: int = 128, hidden_size: int = 256) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.lstm = nn.LSTM(embedding_size, hidden_size, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden_size, vocab_size)

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.embedding(ids))[0])
        return logits


class Transformer(nn.Module):
    """A model of the transformers library, without dropout. Kiln loads what it saves."""

    def __init__(self, name: str) -> None:
        import transformers as tf  # only here, so that the other models need nothing but PyTorch

        super().__init__()
        tf.logging.set_verbosity_error()
        tf.logging.disable_progress_bar()
        layers, width, heads, inner = {
            "gpt": (4, 256, 4, 1024),
            "llama": (4, 384, 6, 1024),
            "bert": (6, 384, 12, 1536),
            "vit": (12, 192, 3, 768),
        }[name]
        sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}
        if name == "gpt":
            no_dropout = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
            config = tf.GPT2Config(**sizes, **no_dropout, vocab_size=TOKENS, activation_function="gelu_pytorch_tanh")
            self.model = tf.GPT2LMHeadModel(config)
        elif name == "llama":
            config = tf.LlamaConfig(**sizes, intermediate_size=inner, num_key_value_heads=2, vocab_size=8192)
            self.model = tf.LlamaForCausalLM(config)
        else:
            no_dropout = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), 0.0)
            config = tf.AutoConfig.for_model(name, **sizes, **no_dropout, intermediate_size=inner)
            with_head = tf.BertForSequenceClassification if name == "bert" else tf.ViTForImageClassification
            self.model = with_head(config)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x).logits
        return logits


def twin(name: str, sample: Sequence[int]) -> nn.Module:
    if name in TRANSFORMERS:
        return Transformer(name)
    if name == "lstm":
        return Lstm()
    layers: list[nn.Module] = []
    if name == "mlp":
        layers += dense_head(math.prod(sample))
    elif name == "cnn":
        for narrow, wide in ((sample[0], 32), (32, 64)):
            layers += [*conv_norm(2, narrow, wide), relu(), nn.MaxPool2d(2)]
        layers += dense_head(64 * (sample[1] // 4) * (sample[2] // 4))
    elif name == "cnn3d":
        for narrow, wide in ((sample[0], 16), (16, 32)):
            layers += [*conv_norm(3, narrow, wide), relu(), nn.MaxPool3d(2)]
        layers += [*conv_norm(3, 32, 64), relu(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(64, CLASSES)]
    elif name == "mobilenet_v2":
        layers += mobilenet_v2(sample[0])
    else:
        layers += (
            resnet(sample[0], (3, 4, 6, 3), True) if name == "resnet50" else resnet(sample[0], (2, 2, 2, 2), False)
        )
    return nn.Sequential(*layers)
