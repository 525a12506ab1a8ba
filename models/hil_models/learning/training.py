"""The one training loop: Adam over shuffled batches, with a validation split and checkpoints that resume."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from hil_devices.errors import InputError
from hil_models.learning.weights import Weights, differences, load_weights, save_weights

WARM_UP_SHARE = 0.03
VALIDATION_BATCH = 256
_MIN_EXAMPLES = 5  # at most one example in this many is held out, and one must be


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    rates: Mapping[str, float] = field(default_factory=dict)
    """Other learning rates, for the parameters whose names start with a key."""
    schedule: Literal["constant", "cosine"] = "cosine"
    """Cosine warms up briefly, then falls to zero."""
    validation: int = 1000
    """Examples held out for the score: at most a fifth of them."""
    mixed_precision: bool = False
    """Run the model in bfloat16 where that is safe."""
    seed: int = 0


@dataclass
class History:
    """The curves, with one entry for each validation."""

    epoch: list[float] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    score: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """Training time so far, earlier runs of the same checkpoint included."""


@dataclass(frozen=True)
class Checkpoint:
    """Where training is saved after each epoch. If the file exists, training goes on from it."""

    path: Path
    geometry: Mapping[str, Any]


def train(
    model: nn.Module,
    examples: Sequence[Tensor],
    loss: Callable[..., Tensor],
    score: Callable[..., Tensor],
    recipe: Recipe,
    *,
    origins: np.ndarray | None = None,
    device: str = "cpu",
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int, int], None] | None = None,
    max_seconds: float = math.inf,
) -> History:
    """Train `model` in place, and leave it on `device` in evaluation mode.

    Torch's generator is seeded afresh for each step, so `loss` may draw from it and still resume exactly.

    Args:
        examples: Tensors of one length, such as images and labels.
        loss: The scalar to minimise, given one batch of each tensor of `examples`.
        score: The figure of merit of each example, given the same arguments.
        origins: As `split` takes them.
        progress: Told the steps done and the steps in all, after each step.
        max_seconds: Validate, save and stop once training has taken this long.
    """
    training, held_out = split(len(examples[0]), recipe, origins)
    steps_per_epoch = math.ceil(len(training) / recipe.batch_size)
    steps = recipe.epochs * steps_per_epoch
    model.to(device)
    optimiser = _adam(model, recipe)
    job = asdict(recipe)
    if checkpoint:
        start = [parameter.detach().flatten() for parameter in model.parameters()]
        job |= {"examples_crc32": _checksum(examples), "starting_weights_crc32": _checksum(start)}
    first_step, history = _resume(checkpoint, job, model, optimiser)
    examples = [tensor.to(device) for tensor in examples]
    device_type = torch.device(device).type
    precision = torch.autocast(device_type, torch.bfloat16, enabled=recipe.mixed_precision)
    started = time.perf_counter() - (history.seconds[-1] if history.seconds else 0)
    losses: list[Tensor] = []

    with torch.random.fork_rng([device] if device_type == "cuda" else []):
        for step in range(first_step, steps):
            epoch, position = divmod(step, steps_per_epoch)
            if not losses:  # the first step of an epoch, or of a resumed run
                order = np.random.default_rng([recipe.seed, epoch]).permutation(training)
                batches = torch.from_numpy(order).to(device).split(recipe.batch_size)
                model.train()
            torch.manual_seed(zlib.crc32(f"{recipe.seed} {step}".encode()))
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * _rate_factor(recipe, step, steps)
            with precision:
                value = loss(*(tensor[batches[position]] for tensor in examples))
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
            losses.append(value.detach().float())
            if progress:
                progress(step + 1, steps)

            out_of_time = time.perf_counter() - started > max_seconds
            if position + 1 < steps_per_epoch and not out_of_time:
                continue
            history.epoch.append((step + 1) / steps_per_epoch)
            history.loss.append(float(torch.stack(losses).mean()))
            losses.clear()
            if not math.isfinite(history.loss[-1]):
                raise InputError(f"training diverged in epoch {epoch + 1}: lower the learning rate")
            model.eval()
            with torch.no_grad(), precision:
                parts = torch.from_numpy(held_out).split(max(recipe.batch_size, VALIDATION_BATCH))
                scores = [score(*(tensor[part] for tensor in examples)) for part in parts]
            history.score.append(float(torch.cat(scores).float().mean()))
            history.seconds.append(time.perf_counter() - started)
            if checkpoint:
                details = {"job": job, "step": step + 1, "history": asdict(history)}
                _save(checkpoint, details, model, optimiser)
            if out_of_time:
                break
    model.eval()
    return history


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Give models built in this block the same first weights each time, and spare the caller's seed."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def split(count: int, recipe: Recipe, origins: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the training examples, and of those held out for validation.

    Args:
        origins: For each example, a number that it shares with its copies. They all fall on one side.
    """
    if count < _MIN_EXAMPLES:
        raise InputError(f"training needs at least {_MIN_EXAMPLES} examples, and there are {count}")
    families, family = np.unique(np.arange(count) if origins is None else origins, return_inverse=True)
    if len(families) < 2:
        raise InputError("the training images are all copies of one, which leaves none for validation")
    # A family is an example and its copies. Shuffle the families, and give each example its family's place.
    place = np.random.default_rng(recipe.seed).permutation(len(families)).argsort()[family]
    order = place.argsort(kind="stable")
    # The first families are held out whole, until there are enough examples or a fifth of the families.
    enough = place[order[min(recipe.validation, count // _MIN_EXAMPLES) - 1]] + 1
    held_out = np.sum(place < min(enough, max(1, len(families) // _MIN_EXAMPLES)))
    return order[held_out:], order[:held_out]


def _adam(model: nn.Module, recipe: Recipe) -> torch.optim.Adam:
    by_rate: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        rate = next((r for key, r in recipe.rates.items() if name.startswith(key)), recipe.learning_rate)
        by_rate.setdefault(rate, []).append(parameter)
    real = not any(parameter.is_complex() for parameter in model.parameters())
    return torch.optim.Adam([{"params": group, "peak": rate} for rate, group in by_rate.items()], fused=real)


def _rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    if recipe.schedule == "constant":
        return 1.0
    return min(1.0, (step + 1) / (WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def _checksum(examples: Sequence[Tensor]) -> list[int]:
    return [zlib.crc32(tensor.cpu().contiguous().view(torch.uint8).numpy().data) for tensor in examples]


def _save(
    checkpoint: Checkpoint, details: Mapping[str, Any], model: nn.Module, optimiser: torch.optim.Adam
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    save_weights(checkpoint.path, Weights("checkpoint", tensors, checkpoint.geometry, details))


def _resume(
    checkpoint: Checkpoint | None, job: Mapping[str, Any], model: nn.Module, optimiser: torch.optim.Adam
) -> tuple[int, History]:
    if checkpoint is None or not checkpoint.path.exists():
        return 0, History()
    saved = load_weights(checkpoint.path, "checkpoint", checkpoint.geometry)
    if changes := differences(job | saved.details["job"], job):
        raise InputError(f"{checkpoint.path} belongs to another training run: {changes}")
    owners: dict[str, dict[str, Tensor]] = {}
    for key, tensor in saved.tensors.items():
        owner, name = key.split("/", 1)
        owners.setdefault(owner, {})[name] = tensor
    try:
        model.load_state_dict(owners.pop("model"))
    except RuntimeError as error:
        raise InputError(f"{checkpoint.path} holds another model: {error}") from error
    moments = {int(index): state for index, state in owners.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return saved.details["step"], History(**saved.details["history"])
