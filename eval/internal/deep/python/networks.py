"""The ten networks. docs/networks.md cites the paper of each.

A network is a body, which turns a trace into features, and a head, which turns
those into a score for each class, or for TF into an embedding.
"""

from collections import OrderedDict
from typing import Callable, Dict, List

import torch
from torch import Tensor, nn

import layers
from layers import conv, normed, pool

DF_CHANNELS = [(1, 32), (32, 64), (64, 128), (128, 256)]


def network(body: List[nn.Module], head: List[nn.Module]) -> nn.Sequential:
    return nn.Sequential(OrderedDict(body=nn.Sequential(*body), head=nn.Sequential(*head)))


def df_activation(inputs: int) -> nn.Module:
    """The first block has an ELU, which keeps the sign of a direction."""
    return nn.ELU(inplace=True) if inputs == 1 else nn.ReLU(inplace=True)


def df_blocks(bias: bool, pool_padding: int = 0) -> nn.Module:
    blocks: List[nn.Module] = []
    for inputs, outputs in DF_CHANNELS:
        for channels in (inputs, outputs):
            blocks += [conv(channels, outputs, 8, padding=4, bias=bias), nn.BatchNorm2d(outputs), df_activation(inputs)]
        blocks += [pool(8, 4, pool_padding), nn.Dropout(0.1)]
    return nn.Sequential(*blocks)


def df(length: int, classes: int) -> nn.Sequential:
    blocks = df_blocks(bias=False)
    features = 256 * layers.output_length(blocks, 1, length)
    hidden = layers.dense(features, 512, 0.7, bias=False) + layers.dense(512, 512, 0.5, bias=False)
    return network([blocks, nn.Flatten(), *hidden], [nn.Linear(512, classes)])


def tf(length: int, classes: int) -> nn.Sequential:
    blocks = df_blocks(bias=False)
    return network([blocks, nn.Flatten()], [nn.Linear(256 * layers.output_length(blocks, 1, length), 64)])


def netclr(length: int, classes: int) -> nn.Sequential:
    blocks = nn.Sequential()
    pad = nn.ZeroPad2d((3, 4, 0, 0))  # which keeps the length under a width of 8
    for inputs, outputs in DF_CHANNELS:
        first = [pad, conv(inputs, outputs, 8, bias=True), df_activation(inputs)]
        second = [pad, conv(outputs, outputs, 8, bias=True), nn.BatchNorm2d(outputs), df_activation(inputs)]
        blocks.append(nn.Sequential(*first, *second, pad, pool(8, 4), nn.Dropout(0.1)))
    return network([blocks, nn.Flatten()], [nn.Linear(256 * layers.output_length(blocks, 1, length), classes)])


def projection(features: int, hidden: int) -> nn.Module:
    """The head through which NetCLR is pre-trained."""
    return nn.Sequential(*layers.dense(features, hidden, 0.0, bias=True), nn.Linear(hidden, 128))


class Transformer(nn.Module):
    """TMWF's encoder and decoder, with the one query that a single tab needs."""

    def __init__(self, token_count: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(token_count, 256))
        self.query = nn.Parameter(torch.randn(1, 256))
        self.encoders = nn.ModuleList(layers.EncoderLayer(256, 8, 1024, 0.1) for _ in range(2))
        self.decoders = nn.ModuleList(layers.DecoderLayer(256, 8, 1024, 0.1) for _ in range(2))

    def forward(self, memory: Tensor) -> Tensor:
        for encoder in self.encoders:
            memory = encoder(memory, self.positions)
        out = memory.new_zeros(len(memory), 1, 256)
        for decoder in self.decoders:
            out = decoder(out, self.query, memory, self.positions)
        return out.squeeze(1)


def tmwf(length: int, classes: int) -> nn.Sequential:
    blocks = df_blocks(bias=True, pool_padding=4)
    transformer = Transformer(layers.output_length(blocks, 1, length))
    return network([blocks, layers.Tokens(), nn.Linear(256, 256), nn.LayerNorm(256), transformer], [nn.Linear(256, classes)])


def awf(length: int, classes: int) -> nn.Sequential:
    blocks = nn.Sequential(nn.Dropout(0.25))
    for inputs in (1, 32, 32):
        blocks.append(nn.Sequential(conv(inputs, 32, 5), nn.ReLU(inplace=True), pool(4, 4)))
    return network([blocks, nn.Flatten()], [nn.Linear(32 * layers.output_length(blocks, 1, length), classes)])


def bapm(length: int, classes: int) -> nn.Sequential:
    blocks = nn.Sequential()
    for inputs, outputs in [(1, 32), (32, 64), (64, 128)]:
        convolution = conv(inputs, outputs, 5, bias=True)
        blocks.append(nn.Sequential(convolution, nn.ReLU(inplace=True), nn.BatchNorm2d(outputs), pool(8, 8), nn.Dropout(0.2)))
    # As in WFlib, a token is 128 consecutive values of the flattened channels, and not one position.
    tokens = [nn.Flatten(), nn.Unflatten(1, (-1, 128))]
    body = [blocks, *tokens, layers.EncoderLayer(128, 1, 256, 0.1), nn.Flatten(), nn.Dropout(0.2)]
    return network(body, [nn.Linear(128 * layers.output_length(blocks, 1, length), classes)])


def dilated_block(inputs: int, outputs: int, dilation: int) -> nn.Module:
    stride = outputs // inputs
    first = conv(inputs, outputs, 3, padding=dilation, stride=stride, dilation=dilation)
    second = conv(outputs, outputs, 3, padding=2 * dilation, dilation=2 * dilation)
    shortcut = [conv(inputs, outputs, 1, stride=stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
    return layers.Residual([*normed(first, outputs), second, nn.BatchNorm2d(outputs)], shortcut)


def dilated_resnet() -> nn.Module:
    encoder = nn.Sequential(*normed(conv(1, 64, 7, padding=3, stride=2), 64), pool(3, 2, padding=1))
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        encoder.append(dilated_block(inputs, outputs, 1))
        encoder.append(dilated_block(outputs, outputs, 4))
    return encoder.append(layers.Mean(2, 3))


class TwoEncoders(nn.Module):
    """Var-CNN's encoder of directions and its encoder of gaps, side by side."""

    def __init__(self) -> None:
        super().__init__()
        self.directions = dilated_resnet()
        self.gaps = dilated_resnet()

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.directions(x[:, :1]), self.gaps(x[:, 1:])], 1)


def varcnn(length: int, classes: int) -> nn.Sequential:
    return network([TwoEncoders(), *layers.dense(1024, 1024, 0.5, bias=True)], [nn.Linear(1024, classes)])


class Reshape(nn.Module):
    """Reads the same values again as so many channels and rows."""

    def __init__(self, channels: int, rows: int) -> None:
        super().__init__()
        self.channels = channels
        self.rows = rows

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), self.channels, self.rows, -1).contiguous(memory_format=torch.channels_last)


def rf(length: int, classes: int) -> nn.Sequential:
    def plane(inputs: int, outputs: int) -> List[nn.Module]:
        return normed(layers.get_conv_class(inputs)(inputs, outputs, (3, 6), padding=1), outputs)

    def line(inputs: int, outputs: int) -> List[nn.Module]:
        return normed(conv(inputs, outputs, 3, padding=1, bias=True), outputs)

    body = [
        Reshape(1, 2),
        *plane(1, 32), *plane(32, 32), pool(3, 3), nn.Dropout(0.1),
        *plane(32, 64), *plane(64, 64), nn.MaxPool2d(2), nn.Dropout(0.1),
        Reshape(32, 1),
        *line(32, 128), *line(128, 128), pool(3, 3), nn.Dropout(0.3),
        *line(128, 256), *line(256, 256), pool(3, 3), nn.Dropout(0.3),
        *line(256, 512),
    ]
    return network(body, [*line(512, classes), layers.Mean(2, 3)])


def ares(length: int, classes: int) -> nn.Sequential:
    blocks = nn.Sequential()
    for inputs, outputs in [(8, 32), (32, 64), (64, 128), (128, 256)]:
        twice = normed(conv(inputs, outputs, 7, padding=3), outputs) + normed(conv(outputs, outputs, 7, padding=3), outputs)
        blocks.append(nn.Sequential(layers.Residual(twice, [conv(inputs, outputs, 1, bias=True)]), pool(8, 4), nn.Dropout(0.1)))

    body = [blocks, layers.Tokens(), layers.Positions(layers.output_length(blocks, 8, length), 256)]
    for _ in range(4):
        body.append(layers.PreNorm(layers.Attention(256, 8, 0.1, keep=20), 256, dropout=0.1, drop_path=0.1))
        body.append(layers.PreNorm(layers.feed_forward(256, 1024, nn.GELU(), 0.1), 256, dropout=0.1, drop_path=0.1))
    return network([*body, layers.Mean(1)], [nn.Linear(256, classes)])


# Each takes the input's length and the number of classes.
NETWORKS: Dict[str, Callable[[int, int], nn.Sequential]] = {
    "ares": ares, "awf": awf, "bapm": bapm, "df": df, "netclr": netclr,
    "rf": rf, "tf": tf, "tiktok": df, "tmwf": tmwf, "varcnn": varcnn,
}


def get_min_length(name: str) -> int:
    """An input of this length leaves the network something after its last pool."""
    return {"awf": 160, "bapm": 804, "rf": 160, "varcnn": 160}.get(name, 640)
