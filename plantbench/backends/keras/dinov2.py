"""DINOv2 (Oquab et al. 2024), frozen: from RGB in [0, 1] to its last block's tokens."""

from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import ops

from plantbench.backends import weights as pretrained
from plantbench.backends.keras.inputs import normalised
from plantbench.backends.keras.training import apply

PATCH, BLOCKS, HEAD_WIDTH = 14, 12, 64
PARTS = ("norm1", "query", "key", "value", "output", "norm2", "fc1", "fc2")
STORED_AS = {
    **{part: f"attention.attention.{part}" for part in ("query", "key", "value")},
    "output": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}


def _standardised(x: Any) -> Any:
    centred = x - ops.mean(x, -1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), -1, keepdims=True) + 1e-6)


def _bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): PyTorch's resampling, which the network was trained with. Pillow's differs."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    share = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", share, np.eye(old)[taps.clip(0, old - 1)])


def _positions(table: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The embeddings of a square of patches, resampled to another grid."""
    side = round(len(table) ** 0.5)
    return np.kron(_bicubic(side, rows), _bicubic(side, columns)) @ table


def _block(network: str, source: str, number: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Its four linear maps, with the norms' and the residuals' scales folded in."""

    def read(name: str, *ends: str) -> list[np.ndarray]:
        names = [f"encoder.layer.{number}.{name}.{end}" for end in ends]
        return pretrained.read(network, source, names)

    w = {part: read(STORED_AS.get(part, part), "weight", "bias") for part in PARTS}
    w["query"] = [each / HEAD_WIDTH**0.5 for each in w["query"]]
    qkv = [np.concatenate(each, -1) for each in zip(w["query"], w["key"], w["value"], strict=True)]
    maps = []
    for half, first, second in [(1, qkv, w["output"]), (2, w["fc1"], w["fc2"])]:
        (gain, shift), (scale,) = w[f"norm{half}"], read(f"layer_scale{half}", "lambda1")
        maps.append((gain[:, None] * first[0], shift @ first[0] + first[1]))
        maps.append((second[0] * scale, second[1] * scale))
    return maps


class Tokens(keras.layers.Layer):
    """(N, H, W, 3) -> (N, 1 + patches, width). The class token comes first."""

    def __init__(self, network: str, source: str, rows: int, columns: int) -> None:
        super().__init__(trainable=False)
        patch = "embeddings.patch_embeddings.projection"
        names = [f"{patch}.weight", f"{patch}.bias", "layernorm.weight", "layernorm.bias"]
        names += ["embeddings.cls_token", "embeddings.position_embeddings"]
        kernel, bias, gain, shift, token, table = pretrained.read(network, source, names)
        start = np.vstack([token[0] + table[0, :1], _positions(table[0, 1:], rows, columns) + bias])
        self.grid, self.width = (rows, columns), len(bias)
        self.embedding = self._constants(kernel.reshape(-1, self.width), start)
        self.final = self._constants(gain, shift)
        self.blocks = [
            [self._constants(*pair) for pair in _block(network, source, number)]
            for number in range(BLOCKS)
        ]

    def _constants(self, *arrays: np.ndarray) -> list[keras.Variable]:
        return [keras.Variable(array.astype(np.float32), trainable=False) for array in arrays]

    def compute_output_shape(self, shape: tuple) -> tuple:
        return shape[0], 1 + self.grid[0] * self.grid[1], self.width

    def call(self, images: Any) -> Any:
        def linear(x: Any, pair: list) -> Any:
            return ops.matmul(x, pair[0]) + pair[1]

        (rows, columns), width = self.grid, self.width
        count, heads = 1 + rows * columns, width // HEAD_WIDTH
        patches = ops.transpose(ops.reshape(images, (-1, PATCH, columns, PATCH * 3)), (0, 2, 1, 3))
        x = ops.matmul(ops.reshape(patches, (-1, PATCH * PATCH * 3)), self.embedding[0])
        x = ops.pad(ops.reshape(x, (-1, count - 1, width)), ((0, 0), (1, 0), (0, 0)))
        x = ops.reshape(x + self.embedding[1], (-1, width))
        for qkv, output, expand, shrink in self.blocks:
            split = ops.reshape(linear(_standardised(x), qkv), (-1, count, 3, heads, HEAD_WIDTH))
            query, key, value = ops.unstack(ops.transpose(split, (2, 0, 3, 1, 4)), 3)
            attention = ops.softmax(ops.matmul(query, ops.swapaxes(key, -1, -2)))
            mixed = ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3))
            x += linear(ops.reshape(mixed, (-1, width)), output)
            x += linear(ops.gelu(linear(_standardised(x), expand), approximate=False), shrink)
        return ops.reshape(_standardised(x) * self.final[0] + self.final[1], (-1, count, width))


def features(input_shape: tuple[int, int, int], network: str, weights: str) -> keras.Model:
    """The class token beside the mean patch."""
    images, grid = keras.Input(input_shape), (side // PATCH for side in input_shape[:2])
    tokens = Tokens(network, weights, *grid)(normalised(images))
    model = keras.Model(images, ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], 1)], -1))
    model.jit_compile = True
    return model


@lru_cache(maxsize=1)
def _patches(shape: tuple[int, ...], weights: str) -> keras.Model:
    images, (rows, columns) = keras.Input(shape), (side // PATCH for side in shape[:2])
    tokens = Tokens("dinov2-small", weights, rows, columns)(normalised(images))
    model = keras.Model(images, keras.layers.Reshape((rows, columns, -1))(tokens[:, 1:]))
    model.jit_compile = True
    return model


def patch_tokens(images: np.ndarray, weights: str) -> np.ndarray:
    """(N, rows, columns, width), by DINOv2-small."""
    return apply(_patches(images.shape[1:], weights), images)
