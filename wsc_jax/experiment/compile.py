"""What a train step costs on devices that need not exist, read from the compiled program."""

import dataclasses
import importlib.util
import math
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.experimental import topologies

from wsc_jax.config.settings import Settings
from wsc_jax.data.corruption import corrupt
from wsc_jax.data.dataset import Dataset
from wsc_jax.data.feeds.device import fits_on_device, take
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.data.sources import is_streamed, load_dataset, published_shape
from wsc_jax.errors import UserError, check_choice, check_range
from wsc_jax.experiment.learner import build_learner
from wsc_jax.experiment.training_data import Facts
from wsc_jax.labels import LabelKind

GRID_AXES = {"v4": 3, "v5e": 2, "v5p": 3, "v6e": 2}
MOST_CHIPS = {2: 256, 3: 8960}  # in one pod, by the axes of its grid
# Memory of one device, as JAX's own table of TPUs gives it.
DEVICE_GIB = {"TPU v4": 32, "TPU v5 lite": 16, "TPU v5": 96, "TPU v5p": 96, "TPU v6 lite": 32}

_KINDS = "all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast"
_INSTRUCTION = re.compile(rf" = (?P<result>.+?) (?P<kind>{_KINDS})(?P<done>-done)?\((?P<rest>.*)")
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")


class Transfer(NamedTuple):
    """One array that a collective leaves on each device."""

    kind: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int


@dataclasses.dataclass(frozen=True)
class StepCost:
    """For one device and one step."""

    flops: float
    memory_bytes: int
    holds_examples: bool  # whether that includes all the examples, as with the device feed
    transfers: list[Transfer]


def tpu_devices(topology: str) -> list[Any]:
    """Stand-ins for the devices of a pod, which can be compiled for but run nothing."""
    advice = "Give a generation and a grid of chips, such as v5e:4x4, v6e:8x8 or v4:2x2x4."
    match = re.fullmatch(r"(\w+):([1-9]\d*(?:x[1-9]\d*){1,2})", topology)
    if not match:
        raise UserError(f"--topology is {topology!r}. {advice}")
    check_choice("The generation in --topology", match[1], GRID_AXES)
    grid, axes = [int(side) for side in match[2].split("x")], GRID_AXES[match[1]]
    if len(grid) != axes:  # The compiler would abort.
        raise UserError(f"--topology is {topology}, but its grid must have {axes} sides. {advice}")
    check_range("The number of chips in --topology", math.prod(grid), 1, MOST_CHIPS[axes])
    if importlib.util.find_spec("libtpu") is None:
        raise UserError(
            "The TPU compiler is not installed. It comes with the tpu extra, and needs Linux but "
            "no TPU. In the checkout, run: pip install '.[tpu]'"
        )
    os.environ["TPU_SKIP_MDS_QUERY"] = "1"  # Or libtpu asks a cloud metadata server.
    host = (min(grid[0], 2), min(grid[1], 2), 1)
    try:
        return topologies.get_topology_desc(topology, "tpu", chips_per_host_bounds=host).devices
    except jax.errors.JaxRuntimeError as error:
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"The TPU compiler refuses {topology} ({cause}). {advice}") from error


def step_cost(settings: Settings, devices: Sequence[Any]) -> StepCost:
    """Compiles the step that training would run on `devices`."""
    placement = Placement(devices, settings.batch_size)
    dataset = _dataset_unless_published(settings)
    learner = build_learner(settings, assumed_facts(settings, dataset), devices[0].platform)
    state = jax.eval_shape(learner.initial_state, np.uint32(settings.seed))
    batch, count = learner.batch_shapes(), learner.method.task.num_examples
    table = {
        name: jax.ShapeDtypeStruct((count, *x.shape[1:]), x.dtype, sharding=placement.replicated)
        for name, x in batch.items()
    }

    def step_from_table(state: Any, table: Any, rows: Any) -> Any:
        return learner.train_step(state, take(placement, table, rows))

    holds_examples = _holds_examples(settings, dataset, table, devices[0].device_kind)
    try:
        if holds_examples:
            rows = placement.batch_like(batch["index"])
            compiled: Any = placement.lower(step_from_table, state, table, rows).compile()
        else:
            compiled = placement.compile_step(learner.train_step, state, batch)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        cause = str(error).partition("\n")[0].removeprefix("RESOURCE_EXHAUSTED: ")[:300]
        raise UserError(
            f"The step does not fit on {len(devices)} devices of kind {devices[0].device_kind} "
            f"({cause}). Lower batch_size or the image size, or choose more chips."
            + " Or stream the examples, with data.feed=tf_data."
            * holds_examples
        ) from error
    memory = compiled.memory_analysis()
    return StepCost(
        flops=compiled.cost_analysis()["flops"],
        memory_bytes=memory.argument_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
        + memory.temp_size_in_bytes
        + memory.generated_code_size_in_bytes,
        holds_examples=holds_examples,
        transfers=transfers(compiled.as_text()),
    )


def _holds_examples(settings: Settings, dataset: Dataset | None, table: Any, kind: str) -> bool:
    """Whether training would choose the device feed."""
    if settings.data.feed != "auto":
        return settings.data.feed == "device"
    inputs, classes = table.get("neighbours", table["inputs"]), table["candidates"].shape[1]
    fits = fits_on_device(inputs, classes, DEVICE_GIB.get(kind, 0) * 2**30)
    return fits and not is_streamed(settings.data, dataset.train.inputs if dataset else None)


def transfers(hlo: str) -> list[Transfer]:
    """The results of the collectives in a compiled program's text."""
    found, seen = [], set()
    for match in _INSTRUCTION.finditer(hlo):
        # The TPU compiler repeats a collective in each of the fusions that it overlaps with.
        channel = re.search(r"channel_id=(\d+)", match["rest"])
        if channel and channel[1] in seen:
            continue
        seen.add(channel[1] if channel else "")
        for dtype, bits, sizes in _ARRAY.findall(match["result"]):
            shape = tuple(int(size) for size in sizes.split(",") if size)
            size = math.prod(shape) * int(bits or 8) // 8
            found.append(Transfer(match["kind"], dtype, shape, size))
    return found


def _dataset_unless_published(settings: Settings) -> Dataset | None:
    if settings.model.frozen:
        raise UserError(
            "With model.frozen only the heads train, which needs no pod. Use model.pretrained."
        )
    return None if published_shape(settings.data) else load_dataset(settings.data, settings.seed)


def assumed_facts(settings: Settings, dataset: Dataset | None = None) -> Facts:
    """Facts with the run's shapes and made-up statistics, which do not change the cost."""
    if dataset := dataset or _dataset_unless_published(settings):
        count, shape = len(dataset.train), dataset.train.inputs.shape[1:]
        classes = len(dataset.class_names)
    else:
        count, shape, classes = cast(Any, published_shape(settings.data))
    kind = _label_kind(settings, dataset)
    return Facts(
        class_names=[str(number) for number in range(classes)],
        kind=str(kind),
        num_examples=count - settings.data.validation_size,
        example_shape=list(shape),
        input_shape=list(shape),
        mean=[120.0] * shape[-1],
        std=[60.0] * shape[-1],
        class_shares=[1 / classes] * classes,
        mean_candidates=(1 + classes) / 2 if kind.is_ambiguous else 1.0,
        candidate_rates=(0.5 * np.eye(classes) + 0.5 / classes).tolist(),
        inputs_digest="",
    )


def _label_kind(settings: Settings, dataset: Dataset | None) -> LabelKind:
    spec = settings.labels
    ambiguous = LabelKind.NOISY_PARTIAL if spec.noise > 0 else LabelKind.PARTIAL
    if spec.kind == "given" and dataset:
        return corrupt(spec, dataset, settings.seed, lambda: np.zeros(0))[1]
    if spec.kind == "given":
        return ambiguous if settings.data.name == "voc2007" else LabelKind.NOISY
    if spec.kind == "clean":
        return LabelKind.EXACT
    return LabelKind.NOISY if "symmetric" in spec.kind else ambiguous
