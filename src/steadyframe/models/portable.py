"""A model in a form that another process can rebuild. Pickle alone cannot: it would not find a factory's file."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch
from torch import Tensor, nn

from steadyframe.models.conventions import Conventions
from steadyframe.models.loading import copy_of, load
from steadyframe.models.model import Model
from steadyframe.models.moving import with_graphs_on


def rebuilder(model: nn.Module) -> Callable[[], nn.Module]:
    if isinstance(model, Model) and model.origin:
        state = {name: tensor.cpu() for name, tensor in model.network.state_dict().items()}
        return partial(_rebuild, model.origin, model.conventions, state)
    return partial(copy_of, with_graphs_on(copy_of(model), torch.device("cpu")).cpu())


def _rebuild(origin: str, conventions: Conventions, state: dict[str, Tensor]) -> Model:
    model = load(origin, **asdict(conventions))
    model.network.load_state_dict(state)
    return model
