"""The towers of SigLIP and DINOv2 as ONNX graphs, from the weights as they are published."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_captrans.vision.conversion.graph import Graph
from fairseq_captrans.vision.conversion.layers import Affine, Attention, Layers, Mlp, Tokens
from fairseq_captrans.vision.conversion.samples import drawn_pictures
from fairseq_captrans.vision.encoder_names import SIDE
from fairseq_captrans.vision.grid import IMAGENET_MEAN, IMAGENET_STD, as_map, to_grid
from fairseq_captrans.vision.pretrained import Weights

DEFAULT_HEADS = 12
EPSILON = 1e-6


def write_siglip(weights: Weights, path: Path) -> None:
    weights = weights.under("vision_model")
    positions = weights["embeddings.position_embedding.weight"]
    layers = _layers(weights.config["vision_config"], tanh_gelu=True)
    graph = layers.graph
    x = _patches(layers, _affine(weights, "embeddings.patch_embedding"), positions, (0.5,) * 3, (0.5,) * 3)
    for attention, mlp in _siglip_layers(weights):
        x = layers.mlp(layers.attention(x, attention), mlp)
    x = layers.norm(x, _affine(weights, "post_layernorm"))
    pooled = _siglip_pooling(layers, x, weights.under("head"))
    _save_features(graph, pooled, graph("MatMul", _grid_shares(len(positions)), x.name), positions.size(1), path)


def write_dinov2(weights: Weights, path: Path) -> None:
    embedding = _affine(weights, "embeddings.patch_embeddings.projection")
    trained_positions, across = weights["embeddings.position_embeddings"], SIDE // embedding.weight.size(-1)
    positions = F.interpolate(as_map(trained_positions[:, 1:]), (across, across), mode="bicubic")[0].flatten(1).T
    layers = _layers(weights.config, tanh_gelu=False)
    graph = layers.graph
    x = _patches(layers, embedding, positions, IMAGENET_MEAN, IMAGENET_STD)
    first = weights["embeddings.cls_token"] + trained_positions[:, :1]
    x = Tokens(graph("Concat", first, x.name, axis=1), torch.cat([first.expand(len(x.samples), 1, -1), x.samples], 1))
    for own in weights.numbered("encoder.layer"):
        query, key, value = (_affine(own, f"attention.attention.{part}") for part in ("query", "key", "value"))
        out = _affine(own, "attention.output.dense").then(own["layer_scale1.lambda1"])
        down = _affine(own, "mlp.fc2").then(own["layer_scale2.lambda1"])
        x = layers.attention(x, Attention(_affine(own, "norm1"), query, key, value, out))
        x = layers.mlp(x, Mlp(_affine(own, "norm2"), _affine(own, "mlp.fc1"), down))
    x = layers.norm(x, _affine(weights, "layernorm"))
    pooled, patches = graph.several(2, "Split", x.name, [1, len(positions)], axis=1)
    _save_features(graph, pooled, graph("MatMul", _grid_shares(len(positions)), patches), positions.size(1), path)


def write_siglip_text(weights: Weights, samples: Tensor, path: Path) -> None:
    """From one sentence's `embeddings`, positions included, to its `vector`. `samples` are such embeddings."""
    weights = weights.under("text_model")
    layers = _layers(weights.config["text_config"], tanh_gelu=True)
    graph = layers.graph
    x = Tokens(graph.input("embeddings", np.float32, (1, *samples.shape[1:])), samples)
    *earlier, last = _siglip_layers(weights)
    for attention, mlp in earlier:
        x = layers.mlp(layers.attention(x, attention), mlp)
    x = layers.attention(x, last[0])
    x = layers.mlp(Tokens(graph("Gather", x.name, [-1], axis=1), x.samples[:, -1:]), last[1])  # only this one is read
    vector = layers.exact_linear(layers.norm(x, _affine(weights, "final_layer_norm")).name, _affine(weights, "head"))
    graph.save(path, graph("Reshape", vector, [-1]), "vector", (len(weights["head.bias"]),))


def write_siglip_layers(weights: Weights, samples: Tensor, path: Path) -> None:
    """The layers alone, for a tower inside another model: from one photo's `embeddings` to its `states`."""
    layers, shape = _layers(weights.config, tanh_gelu=True), (1, *samples.shape[1:])
    x = Tokens(layers.graph.input("embeddings", np.float32, shape), samples)
    for attention, mlp in _siglip_layers(weights):
        x = layers.mlp(layers.attention(x, attention), mlp)
    layers.graph.save(path, x.name, "states", shape)


def _layers(config: dict[str, Any], *, tanh_gelu: bool) -> Layers:
    return Layers(Graph(), heads=config.get("num_attention_heads", DEFAULT_HEADS), epsilon=EPSILON, tanh_gelu=tanh_gelu)


def _affine(weights: Weights, name: str) -> Affine:
    return Affine(weights[f"{name}.weight"], weights[f"{name}.bias"])


def _siglip_layers(weights: Weights) -> list[tuple[Attention, Mlp]]:
    attention = ["layer_norm1", *(f"self_attn.{part}_proj" for part in ("q", "k", "v", "out"))]
    return [
        (Attention(*(_affine(own, name) for name in attention)), _siglip_mlp(own, "layer_norm2"))
        for own in weights.numbered("encoder.layers")
    ]


def _siglip_mlp(weights: Weights, norm: str) -> Mlp:
    return Mlp(*(_affine(weights, name) for name in (norm, "mlp.fc1", "mlp.fc2")))


def _patches(
    layers: Layers, kernel: Affine, positions: Tensor, mean: tuple[float, ...], std: tuple[float, ...]
) -> Tokens:
    """The convolution as a product in fp32, straight from bytes: the normalising is folded into its weights."""
    graph, patch = layers.graph, kernel.weight.size(-1)
    scale, shift = 1 / (255 * torch.tensor(std)), -255 * torch.tensor(mean)
    linear = Affine(kernel.weight.permute(0, 2, 3, 1).flatten(1), kernel.bias)
    linear = linear.after(scale.repeat(patch**2), shift.repeat(patch**2))
    linear = Affine(linear.weight, linear.bias + positions)
    rows, flat = [SIDE // patch, patch, SIDE // patch, 3 * patch], [len(positions), -1]
    name = graph("Cast", graph.input("pixels", np.uint8, (SIDE, SIDE, 3)), to=1)  # to float32
    name = graph("Reshape", graph("Transpose", graph("Reshape", name, rows), perm=[0, 2, 1, 3]), [1, *flat])
    pictures = torch.from_numpy(drawn_pictures(SIDE)).float()
    samples = pictures.view(-1, *rows).transpose(2, 3).reshape(len(pictures), *flat)
    return Tokens(layers.exact_linear(name, linear), samples @ linear.weight.T + linear.bias)


def _siglip_pooling(layers: Layers, x: Tokens, weights: Weights) -> str:
    """Attention with one fixed query. So each head has one direction to score by, and projects only its mean."""
    graph, heads = layers.graph, layers.heads
    packed = (weights[f"attention.in_proj_{part}"].chunk(3) for part in Affine._fields)
    query, key, value = map(Affine, *packed)
    queries = F.linear(weights["probe"], *query).view(heads, 1, -1) / math.sqrt(len(query.bias) / heads)
    directions = (queries @ key.weight.unflatten(0, (heads, -1))).squeeze(1)  # (heads, D)
    values, out = value.weight.unflatten(0, (heads, -1)).mT, _affine(weights, "attention.out_proj")
    out = out.after(torch.ones(()), value.bias)

    shares = graph("Softmax", graph("Transpose", graph("MatMul", x.name, directions.T), perm=[0, 2, 1]))
    means = graph("Reshape", graph("MatMul", shares, x.name), [heads, 1, -1])
    name = layers.exact_linear(graph("Reshape", graph("MatMul", means, values), [1, 1, -1]), out)
    sample_means = (x.samples @ directions.T).mT.softmax(dim=-1) @ x.samples
    samples = F.linear((sample_means[:, :, None] @ values).flatten(1)[:, None], *out)
    return layers.mlp(Tokens(name, samples), _siglip_mlp(weights, "layernorm")).name


def _grid_shares(patches: int) -> Tensor:
    """(1, 36, patches): the share of each patch in each cell of the grid."""
    return to_grid(as_map(torch.eye(patches)[None]))


def _save_features(graph: Graph, pooled: str, grid: str, width: int, path: Path) -> None:
    features = graph("Reshape", graph("Concat", pooled, grid, axis=1), [-1, width])
    graph.save(path, features, "features", (1 + _grid_shares(1).size(1), width))
