"""The report's four models in PyTorch alone, with their parameters in Kiln's order and shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from twins import Residual, resnet

Config = dict[str, int]


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    is_grouped = key.size(1) < query.size(1)
    # In f32 a GPU has no fused kernel for grouped heads, so PyTorch does best with repeated ones.
    if is_grouped and value.dtype == torch.float32:
        key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
        is_grouped = False
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=is_grouped)
    return mixed.transpose(1, 2).flatten(2)


class TransposedLinear(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(narrow, wide))
        self.bias = nn.Parameter(torch.zeros(wide))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


class GptBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm = nn.LayerNorm(width)
        self.qkv = TransposedLinear(width, 3 * width)
        self.merge = TransposedLinear(width, width)
        self.second_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            TransposedLinear(width, 4 * width), nn.GELU("tanh"), TransposedLinear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.merge(
            attend(*(split_heads(part, self.heads) for part in self.qkv(self.first_norm(x)).chunk(3, 2)))
        )
        return x + self.mlp(self.second_norm(x))


class Gpt(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["n_embd"]
        self.tokens = nn.Parameter(0.02 * torch.randn(config["vocab_size"], width))
        self.positions = nn.Parameter(0.02 * torch.randn(config["n_positions"], width))
        blocks = (GptBlock(width, config["n_head"]) for _ in range(config["n_layer"]))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width))

    def forward(self, ids: Tensor) -> Tensor:
        x = functional.embedding(ids, self.tokens) + self.positions[: ids.size(1)]
        return functional.linear(self.blocks(x), self.tokens)


def turned(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return (x * cosine + torch.cat((-second, first), -1) * sine).to(x.dtype)


class LlamaBlock(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.heads, self.key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        key_width = width // self.heads * self.key_heads
        self.query, self.key, self.value, self.merge = (
            nn.Linear(width, wide, bias=False) for wide in (width, key_width, key_width, width)
        )
        self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, width, bias=False)
        self.first_norm, self.second_norm = (nn.RMSNorm(width, 1e-6) for _ in range(2))

    def forward(self, x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
        y = self.first_norm(x)
        query = turned(split_heads(self.query(y), self.heads), cosine, sine)
        key = turned(split_heads(self.key(y), self.key_heads), cosine, sine)
        x = x + self.merge(attend(query, key, split_heads(self.value(y), self.key_heads)))
        y = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(y)) * self.up(y))


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.head_width = width // config["num_attention_heads"]
        self.tokens = nn.Embedding(config["vocab_size"], width)
        self.blocks = nn.ModuleList(LlamaBlock(config) for _ in range(config["num_hidden_layers"]))
        self.head = nn.Sequential(nn.RMSNorm(width, 1e-6), nn.Linear(width, config["vocab_size"], bias=False))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids)
        frequencies = 1e4 ** -(torch.arange(0, self.head_width, 2, dtype=x.dtype, device=x.device) / self.head_width)
        angles = torch.arange(ids.size(1), device=x.device)[:, None] * frequencies.repeat(2)
        cosine, sine = angles.cos(), angles.sin()
        for block in self.blocks:
            x = block(x, cosine, sine)
        return self.head(x)


def resnet50(config: Config) -> nn.Module:
    model = nn.Sequential(*resnet(3, (3, 4, 6, 3), True)[:-1], nn.Linear(2048, config["classes"]))
    # At full strength, the blocks of a new ResNet magnify rounding until no two programs agree.
    for block in model:
        if isinstance(block, Residual):
            nn.init.constant_(block.body[-1].weight, 0.1)
    return model
