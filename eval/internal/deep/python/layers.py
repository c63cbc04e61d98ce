"""The parts that several networks share.

A sequence is held as an image one row high, (batch, channels, 1, length). Only
images can be stored with their channels last, which is the order that the fast
convolution and pooling kernels take, on a CPU and on a GPU.
"""

from typing import List, Optional, Type

import torch
from torch import Tensor, nn

# No input has more channels than this, and no hidden layer has as few.
MAX_INPUT_CHANNELS = 8


class InputConv(nn.Conv2d):
    """A convolution of the network's input, in float32 even under autocast: bfloat16 has only 128 values from 8 to 16 seconds."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input)


def get_conv_class(inputs: int) -> Type[nn.Conv2d]:
    return InputConv if inputs <= MAX_INPUT_CHANNELS else nn.Conv2d


def conv(inputs: int, outputs: int, width: int, padding: int = 0, stride: int = 1, dilation: int = 1, bias: bool = False) -> nn.Module:
    return get_conv_class(inputs)(inputs, outputs, (1, width), (1, stride), (0, padding), (1, dilation), bias=bias)


def pool(width: int, stride: int, padding: int = 0) -> nn.Module:
    return nn.MaxPool2d((1, width), (1, stride), (0, padding))


def normed(convolution: nn.Module, channels: int) -> List[nn.Module]:
    """A convolution with batch normalisation and a ReLU."""
    return [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def dense(inputs: int, outputs: int, dropout: float, bias: bool) -> List[nn.Module]:
    return [nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True), nn.Dropout(dropout)]


def output_length(trunk: nn.Module, channels: int, length: int) -> int:
    """How long a sequence is when it leaves trunk."""
    with torch.no_grad():
        out: Tensor = trunk.eval()(torch.zeros(1, channels, 1, length))
    return out.shape[-1]


class Residual(nn.Module):
    """Adds its input to the output of body, and applies a ReLU."""

    def __init__(self, body: List[nn.Module], shortcut: List[nn.Module]) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


class Mean(nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(self.dims)


class Tokens(nn.Module):
    """Reads each position of a sequence as a token: (batch, length, channels)."""

    def forward(self, x: Tensor) -> Tensor:
        return x.squeeze(2).transpose(1, 2)


class Positions(nn.Module):
    """Adds a learnt vector to each token."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.02 * torch.randn(tokens, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.vectors


class Attention(nn.Module):
    """Multi-head attention. With keep, a token attends only to its best matches."""

    def __init__(self, width: int, heads: int, dropout: float, keep: Optional[int] = None) -> None:
        super().__init__()
        self.heads = heads
        self.keep = keep
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def split(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, -1).transpose(1, 2)

    def forward(self, x: Tensor, keys: Optional[Tensor] = None, values: Optional[Tensor] = None) -> Tensor:
        """keys and values are x by default."""
        query = self.split(self.query(x))
        key = self.split(self.key(x if keys is None else keys))
        scores = query @ key.transpose(2, 3) / query.shape[-1] ** 0.5
        if self.keep is not None and self.keep < scores.shape[-1]:
            threshold = scores.detach().topk(self.keep).values[..., -1:]
            scores = scores.masked_fill(scores < threshold, float("-inf"))

        mixed = self.dropout(scores.softmax(-1)) @ self.split(self.value(x if values is None else values))
        out: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return out


def feed_forward(width: int, hidden: int, activation: nn.Module, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), activation, nn.Dropout(dropout), nn.Linear(hidden, width))


class PostNorm(nn.Module):
    """A step of the original transformer: the sum of a layer and its input, normalised."""

    def __init__(self, layer: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.layer = layer
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, *arguments: Tensor) -> Tensor:
        """The layer takes arguments, or x if there are none."""
        out: Tensor = self.norm(x + self.dropout(self.layer(*(arguments or [x]))))
        return out


class PreNorm(nn.Module):
    """Adds a layer of the normalised input, after dropout. In training, a fraction of the traces skip it."""

    def __init__(self, layer: nn.Module, width: int, dropout: float, drop_path: float) -> None:
        super().__init__()
        self.layer = nn.Sequential(nn.LayerNorm(width), layer, nn.Dropout(dropout))
        self.drop_path = nn.Dropout(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = x + self.layer(x) * self.drop_path(x.new_ones(len(x), 1, 1))
        return out


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.attend = PostNorm(Attention(width, heads, dropout), width, dropout)
        self.feed = PostNorm(feed_forward(width, hidden, nn.ReLU(), dropout), width, dropout)

    def forward(self, x: Tensor, positions: Optional[Tensor] = None) -> Tensor:
        """positions is added to the queries and keys, but not to the values."""
        keys = x if positions is None else x + positions
        out: Tensor = self.feed(self.attend(x, keys, keys, x))
        return out


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.attend_self = PostNorm(Attention(width, heads, dropout), width, dropout)
        self.attend_memory = PostNorm(Attention(width, heads, dropout), width, dropout)
        self.feed = PostNorm(feed_forward(width, hidden, nn.ReLU(), dropout), width, dropout)

    def forward(self, x: Tensor, query: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        """query is the positional encoding of x, and positions that of memory."""
        x = self.attend_self(x, x + query, x + query, x)
        out: Tensor = self.feed(self.attend_memory(x, x + query, memory + positions, memory))
        return out
