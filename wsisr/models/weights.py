"""A network's weights, from a checkpoint and back."""

import torch

from wsisr.errors import ModelError
from wsisr.models.checkpoint import Card, Checkpoint, checkpoint_bytes
from wsisr.models.upscaler import Network

_STORED_AS = {"embedding": "teller"}
"""Modules that the checkpoint format knows by other names."""


def load_network(checkpoint: Checkpoint) -> Network:
    """On the CPU."""
    with torch.random.fork_rng(devices=[]):  # Loading a model must not use up the caller's seed.
        net = checkpoint.card.kind.build(checkpoint.card.settings).float()
    names = {_stored(name): name for name in net.state_dict()}
    try:
        net.load_state_dict({names[name]: torch.tensor(x) for name, x in checkpoint.tensors.items()})
    except (KeyError, RuntimeError) as error:
        raise ModelError(f"{checkpoint.name}: the weights do not fit the architecture") from error
    return net


def network_bytes(card: Card, net: Network) -> bytes:
    """As a checkpoint."""
    tensors = {_stored(name): x.cpu().contiguous().numpy() for name, x in net.state_dict().items()}
    return checkpoint_bytes(card, tensors)


def _stored(name: str) -> str:
    module, dot, rest = name.partition(".")
    return _STORED_AS.get(module, module) + dot + rest
