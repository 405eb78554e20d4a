"""The models of compare_jax.py, in flax with random weights. It runs in jax2onnx's environment.

flax_models.py build NAME FOLDER        writes the weights, and inputs with JAX's results
flax_models.py export NAME FOLDER       writes model.jaxexport
flax_models.py jax2onnx NAME FOLDER     writes peer.onnx
"""

import pickle
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS, LAYERS, VOCABULARY, POSITIONS = 768, 12, 12, 50257, 1024


def normalised_conv(x, filters, size, stride=1):
    padding = [(size // 2, size // 2)] * 2
    x = nn.Conv(filters, (size, size), (stride, stride), padding, use_bias=False)(x)
    return nn.BatchNorm(use_running_average=True)(x)


class ResNet50(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(
            nn.relu(normalised_conv(x, 64, 7, 2)), window_shape=(3, 3), strides=(2, 2), padding="SAME"
        )
        for stage, blocks in enumerate([3, 4, 6, 3]):
            for block in range(blocks):
                filters, stride = 64 << stage, 2 if stage and not block else 1
                y = nn.relu(normalised_conv(x, filters, 1))
                y = normalised_conv(nn.relu(normalised_conv(y, filters, 3, stride)), 4 * filters, 1)
                x = nn.relu(y + (x if block else normalised_conv(x, 4 * filters, 1, stride)))
        return nn.Dense(1000)(x.mean((1, 2)))


def transformer(x, mask=None, approximate=True):
    for _ in range(LAYERS):
        x = x + nn.MultiHeadDotProductAttention(HEADS)(nn.LayerNorm()(x), mask=mask)
        x = x + nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x)), approximate))
    return nn.LayerNorm()(x)


class ViT(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(WIDTH, (16, 16), (16, 16))(x).reshape(x.shape[0], 196, WIDTH)
        token = jnp.broadcast_to(
            self.param("token", nn.initializers.zeros, (1, 1, WIDTH)), (x.shape[0], 1, WIDTH)
        )
        x = jnp.concatenate([token, x], 1) + self.param("positions", nn.initializers.zeros, (1, 197, WIDTH))
        return nn.Dense(1000)(transformer(x, approximate=False)[:, 0])


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        # jax2onnx fails on jnp.arange of a free size, and so on nn.make_causal_mask.
        words, length = nn.Embed(VOCABULARY, WIDTH), tokens.shape[1]
        queries, keys = (jax.lax.broadcasted_iota(jnp.int32, (1, 1, length, length), axis) for axis in (2, 3))
        x = words(tokens) + nn.Embed(POSITIONS, WIDTH)(jax.lax.iota(jnp.int32, length))
        return words.attend(transformer(x, queries >= keys))


# Each with its input's shape, in which a name is a free size, and the shape on which it is timed.
MODELS = {
    "resnet": (ResNet50(), ("batch", 224, 224, 3), (1, 224, 224, 3), np.float32),
    "vit": (ViT(), ("batch", 224, 224, 3), (1, 224, 224, 3), np.float32),
    "decoder": (Decoder(), ("batch", "length"), (1, 128), np.int32),
}


def build(name, folder):
    net, _, shape, dtype = MODELS[name]
    random = np.random.default_rng(0)
    x = random.integers(0, VOCABULARY, shape, dtype) if dtype == np.int32 else random.random(shape, dtype)

    def weight(path, like):
        if path[-1].key in ("var", "scale"):
            return random.uniform(0.7, 1.1, like.shape).astype(np.float32)
        inputs = np.prod(like.shape[:-1]) if like.ndim == 4 else WIDTH * 2
        return random.standard_normal(like.shape, np.float32) / np.float32(np.sqrt(inputs))

    weights = jax.tree_util.tree_map_with_path(weight, jax.eval_shape(net.init, jax.random.key(0), x))
    (folder / "weights.pickle").write_bytes(pickle.dumps(weights))
    np.savez(folder / "run0.npz", in_0=x, out_0=jax.jit(net.apply)(weights, x))


def function_of(name, folder):
    weights = jax.tree.map(jnp.asarray, pickle.loads((folder / "weights.pickle").read_bytes()))
    return lambda x: MODELS[name][0].apply(weights, x)


def export(name, folder):
    _, shape, _, dtype = MODELS[name]
    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(", ".join(map(str, shape))), dtype)
    exported = jax.export.export(jax.jit(function_of(name, folder)))(argument)
    (folder / "model.jaxexport").write_bytes(exported.serialize())


def jax2onnx(name, folder):
    from jax2onnx import to_onnx

    _, shape, _, dtype = MODELS[name]
    model = to_onnx(function_of(name, folder), [jax.ShapeDtypeStruct(shape, dtype)])
    if (
        name == "resnet"
    ):  # it leaves channels-last shapes on values that it has transposed, and would not load
        del model.graph.value_info[:]
    (folder / "peer.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    step, name, folder = sys.argv[1:]
    {"build": build, "export": export, "jax2onnx": jax2onnx}[step](name, Path(folder))
