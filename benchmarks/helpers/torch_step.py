"""The two CIFAR train steps as a PyTorch user would write them: eager and channels-last."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wsc_jax.config.settings import Settings
from wsc_jax.experiment.training_data import Facts

from .measuring import Rig
from .torch_models import TORCH_BACKBONES, load_flax


def linear(params: Mapping[str, Any]) -> nn.Linear:
    layer = nn.Linear(*params["kernel"].shape)
    weights = {"weight": params["kernel"].T, "bias": params["bias"]}
    layer.load_state_dict({name: torch.tensor(np.array(value)) for name, value in weights.items()})
    return layer


class Network(nn.Module):
    """Starts from the freshly initialised Flax network's weights."""

    def __init__(self, settings: Settings, variables: Mapping[str, Any]) -> None:
        super().__init__()
        params, stats = variables["params"]["network"], variables["batch_stats"]["network"]
        backbone = {"params": params["backbone"], "batch_stats": stats["backbone"]}
        self.backbone = load_flax(TORCH_BACKBONES[settings.model.backbone](), backbone)
        self.classifier = linear(params["classifier"]["Dense_0"])
        first, second = (linear(params["projector"][f"Dense_{n}"]) for n in (0, 1))
        self.projector = nn.Sequential(first, nn.BatchNorm1d(first.out_features), nn.ReLU(), second)
        self.is_unit = settings.model.embedding_norm == "unit"
        if self.is_unit:
            self.projector.append(nn.BatchNorm1d(second.out_features))
        self.projector.requires_grad_(settings.model.train_projector)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(images)
        z = self.projector(features).float()
        length = z.norm(dim=1, keepdim=True).clamp(min=1e-6 if self.is_unit else 1)
        return self.classifier(features).float(), z / length


class TorchStep:
    """`progress` is the share of the run that has passed, which sets the ramped weights."""

    def __init__(
        self,
        settings: Settings,
        facts: Facts,
        variables: Mapping[str, Any],
        progress: float,
        device: str,
        bfloat16: bool = False,
    ) -> None:
        self.options, self.progress, self.device = settings.wsc, progress, device
        self.bfloat16 = bfloat16 or device != "cpu"
        self.is_noisy = facts.kind == "noisy"
        self.network = Network(settings, variables).to(device, memory_format=torch.channels_last)
        self.mean, self.std = (torch.tensor(x, device=device) for x in (facts.mean, facts.std))
        classes, sgd = len(facts.class_names), settings.optimizer
        self.identity = torch.eye(classes, device=device)
        self.weights = nn.Parameter(torch.full_like(self.identity, -settings.wsc.init_scale))
        self.table = torch.ones(facts.num_examples, classes, device=device)
        params = list(self.network.parameters())
        groups = [
            {"params": [p for p in params if p.ndim > 1], "weight_decay": sgd.weight_decay},
            {
                "params": [p for p in params if p.ndim == 1],
                "weight_decay": sgd.weight_decay * sgd.decay_biases,
            },
            {"params": [self.weights], "momentum": 0},
        ]
        self.optimizer = torch.optim.SGD(
            groups, sgd.learning_rate, sgd.momentum, fused=device != "cpu"
        )

    def __call__(self, views: np.ndarray, batch: Mapping[str, np.ndarray]) -> float:
        """One step on `views`, `[3, N, H, W, 3]` on the 0..255 scale. Returns its loss."""
        return self.step(*self.on_device(views, batch)).item()

    def on_device(self, views: np.ndarray, batch: Mapping[str, np.ndarray]) -> list[Tensor]:
        arrays = (views, batch["candidates"], batch["index"].astype(np.int64))
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    def step(self, views: Tensor, candidates: Tensor, index: Tensor) -> Tensor:
        """Neither copies to the device nor waits for it."""
        loss = self.loss(views, candidates, index)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def compile(self, mode: str = "default") -> None:
        self.loss = torch.compile(self.loss, mode=mode)

    def loss(self, views: Tensor, candidates: Tensor, index: Tensor) -> Tensor:
        images = (views.flatten(0, 1) - self.mean) / self.std
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16):
            logits, z = self.network(images.permute(0, 3, 1, 2))
        log_p = logits.log_softmax(1).unflatten(0, (3, -1))
        if self.is_noisy:
            loss, s = self.noisy(log_p, candidates)
        else:
            loss, s = self.partial(log_p, candidates, index)
        return loss + self.progress * self.contrast(*z.chunk(3)[1:], s)

    def noisy(self, log_p: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        p, weights = log_p[0].exp(), self.options.weights
        transition = self.identity + (1 - self.identity) * self.weights.sigmoid()
        transition = functional.normalize(transition, p=1)
        loss = (
            -((p @ transition) * candidates).sum(1).log().mean()
            - (p.detach() * log_p[1:]).sum() / len(p)
            + weights.volume * transition.slogdet().logabsdet
            - weights.balance * p.mean(0).log().mean()
        )
        return loss, p.detach()

    def partial(self, log_p: Tensor, candidates: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        p = log_p[0].exp()
        known = functional.normalize(self.table[index] * candidates, p=1)
        is_geometric = self.options.table_update == "geometric"
        self.table[index] = (log_p.mean(0).softmax(1) if is_geometric else p).detach()
        supervised = -((1 - p).clamp(min=1e-7).log() * ~candidates).sum()
        consistency = functional.kl_div(log_p, known.expand_as(log_p), reduction="sum")
        return (supervised + self.progress * consistency) / len(p), known

    def contrast(self, z1: Tensor, z2: Tensor, s: Tensor) -> Tensor:
        def off_diagonal_mean(matrix: Tensor) -> Tensor:
            return (matrix.sum() - matrix.trace()) / (len(matrix) * (len(matrix) - 1))

        alpha, beta, z = self.options.alpha, self.options.beta, torch.cat([z1, z2])
        attraction = off_diagonal_mean(s @ s.T * (z1 @ z2.T + z1 @ z1.T + z2 @ z2.T) / 3)
        spread = (alpha + beta / s.shape[1]) ** 2 * off_diagonal_mean((z @ z.T) ** 2)
        alignment = (z1 * z2).sum(1).mean()
        return -2 * alpha * alignment - 2 * beta * attraction + self.options.repulsion * spread


def loss_gap(rig: Rig, port: TorchStep, batch: dict[str, np.ndarray]) -> float:
    """The largest gap in loss over two steps from the same weights and views.

    The second step's loss depends on the first one's gradient and update.
    """
    stacked = rig.views(batch)
    losses = [(rig.step(batch), port(stacked, batch)) for _ in range(2)]
    gap = max(abs(ours - theirs) / abs(theirs) for ours, theirs in losses)
    if gap > (2e-3 if port.device == "cpu" else 5e-2):
        raise SystemExit(f"The two steps differ, so their times mean nothing: {losses}")
    return gap
