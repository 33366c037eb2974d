"""SigLIP's text tower (Zhai et al., 2023): from phrases to vectors in its image tower's space."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from wsc_jax.cache import cached_arrays
from wsc_jax.errors import UserError
from wsc_jax.models import transformer
from wsc_jax.models.pretrained import model_file
from wsc_jax.models.transformer import Architecture
from wsc_jax.progress import progress_bar

TOKENS = 64  # It was trained on this length with no mask, and other lengths give nonsense.
END, UNKNOWN = "</s>", ("<unk>", "<0x")  # A letter that it does not know becomes its bytes.
BATCH_SIZE = 4


def tokenised(source: str, phrases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens `int[P, 64]`, and `bool[P]`: which phrases have a letter that it does not know."""
    path = model_file(source, "tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{path} is damaged ({error}). Download it again.") from error
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(END), pad_token=END, length=TOKENS)
    encoded = [tokenizer.encode(phrase) for phrase in phrases]
    unknown = [any(token.startswith(UNKNOWN) for token in each.tokens) for each in encoded]
    return np.array([each.ids for each in encoded]), np.array(unknown)


def text_vectors(source: str, architecture: Architecture, tokens: np.ndarray) -> np.ndarray:
    """`float32[P, width]`, as PyTorch's `get_text_features` gives them. They are cached."""
    path = model_file(source, "model.safetensors")
    key = json.dumps(["text", str(path.resolve()), path.stat().st_mtime_ns, tokens.tolist()])
    return cached_arrays(key, lambda: {"vectors": _encoded(path, architecture, tokens)})["vectors"]


def _encoded(path: Path, architecture: Architecture, tokens: np.ndarray) -> np.ndarray:
    import jax

    from wsc_jax.models.flax_transformer import JaxOps

    with safe_open(path, framework="np") as file:

        def read(name: str) -> np.ndarray:
            return file.get_tensor(f"text_model.{name}").astype(np.float32)

        def layer(name: str) -> dict[str, Any]:
            weight, bias = read(f"{name}.weight"), read(f"{name}.bias")
            return {"kernel" if weight.ndim == 2 else "scale": weight.T, "bias": bias}

        def block(number: int) -> dict[str, Any]:
            names = {x: transformer.SIGLIP_LAYERS[x] for x in architecture.shapes()["block0"]}
            return {x: layer(f"encoder.layers.{number}.{name}") for x, name in names.items()}

        words, positions = (read(f"embeddings.{x}_embedding.weight") for x in ("token", "position"))
        blocks = [jax.device_put(block(number)) for number in range(transformer.DEPTH)]
        norm, head = layer("final_layer_norm"), layer("head")

    ops, vectors = JaxOps(architecture), []
    through = jax.jit(functools.partial(transformer.block, ops))
    summary = jax.jit(lambda x: ops.dense(x[:, -1], head, norm))  # The last token is padding.
    with (
        jax.default_matmul_precision("highest"),
        progress_bar(len(tokens), "Reading the names", "names") as bar,
    ):
        for batch in np.resize(tokens, (-(-len(tokens) // BATCH_SIZE), BATCH_SIZE, TOKENS)):
            x = words[batch] + positions
            for params in blocks:
                x = through(params, x)
            vectors.append(np.asarray(summary(x)))
            bar.update(min(BATCH_SIZE, len(tokens) - bar.n))
    return np.concatenate(vectors)[: len(tokens)]
