"""What the scenarios that train a network on a link share: options, examples, curves and weight files."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil.bench.bench import Bench
from hil.bench.ports import InputPort, OutputPort
from hil.benchfile.footprint import footprint, input_px, link_ends, output_stride, the_medium
from hil.benchfile.scenarios.link import NetworkOptions
from hil.benchfile.validation import validate
from hil.procedures.link.link import Link, calibrated_link
from hil.results.outcome import Curves, Exhibit
from hil_devices.errors import InputError
from hil_devices.settings import Settings
from hil_models.datasets import ImageSet, load_images
from hil_models.datasets.copies import NO_IMAGES, Fingerprints, fingerprints, originals, unseen
from hil_models.imaging.choices import IMAGE_SIDE, NetworkKind
from hil_models.imaging.networks import PAPER_BLOCKS, PAPER_WIDTH, Design
from hil_models.imaging.projector import Projector
from hil_models.imaging.reconstructors import Reconstructor
from hil_models.imaging.synthetic import varied
from hil_models.learning.training import History, Recipe
from hil_models.learning.weights import Weights, load_weights, weights_bytes

Model = TypeVar("Model", Reconstructor, Projector)

_DENSE_WIDTH = 512
_DENSE_RATE, _DENSE_BATCH = 1e-3, 128
_UNKNOWN_SIZES = 36, 64**2, 64**2  # what a link is given at most, if no medium's figures say otherwise
_MOST_SHIFT_PX = 6  # of the light on the camera, between two calibrations of one bench
_WINDOW_OVER_CORE = 1.5  # the side of the camera's window over the core's diameter, roughly


def design_of(options: NetworkOptions, method: NetworkKind, side: int) -> Design:
    width = options.width or (PAPER_WIDTH if method in PAPER_BLOCKS else _DENSE_WIDTH)
    return Design(method, width, options.blocks or PAPER_BLOCKS.get(method, 0), side)


def recipe_of(
    options: NetworkOptions, design: Design, seed: int, paper_rate: float, paper_batch: int
) -> Recipe:
    """`paper_rate` and `paper_batch` are those of Rahmani et al., the defaults for a VGG or ResNet."""
    rate, batch = (paper_rate, paper_batch) if design.convolutional else (_DENSE_RATE, _DENSE_BATCH)
    return Recipe(
        options.epochs,
        options.batch_size or batch,
        options.learning_rate or rate,
        schedule="constant" if design.convolutional and not options.learning_rate else "cosine",
        mixed_precision=options.mixed_precision,
        seed=seed,
    )


def loop_arguments(options: NetworkOptions, bench: Bench) -> dict[str, Any]:
    """The keyword arguments of `train`."""
    progress = partial(bench.on_progress, "Training")
    return {"device": bench.compute, "progress": progress, "max_seconds": options.max_training_s or math.inf}


@dataclass(frozen=True)
class Examples:
    """The images of the training pairs."""

    images: NDArray[np.uint8]
    origins: NDArray[np.intp]
    """For each image, a number that it shares with its copies, turned ones included."""
    description: str

    @property
    def mean_image(self) -> NDArray[np.uint8]:
        return self.images.mean(0).round().astype(np.uint8)

    @classmethod
    def drawn(cls, bench: Bench, source: ImageSet, count: int) -> "Examples":
        chosen = source.images[bench.rng("training images").permutation(len(source))[:count]]
        origins = np.resize(originals(chosen), count)
        return cls(varied(chosen, count, bench.seed), origins, f"{len(chosen)} images of {source.source}")


def choose_images(
    bench: Bench, source: ImageSet, count: int, purpose: str, trained_on: Fingerprints | None
) -> NDArray[np.uint8]:
    """Up to `count` images to score. For a model, none of them is one that it was `trained_on`."""
    order = bench.rng(purpose).permutation(len(source))
    _refuse_plain(
        source.images[order[:count]], source
    )  # first, as plain images are also copies of each other
    if trained_on is not None:
        fit, notes = unseen(source.images, trained_on, source.source)
        order = order[fit[order]]
        bench.notes.extend(notes)
    images = source.images[np.sort(order[:count])]
    _refuse_plain(images, source)
    return images


def _refuse_plain(images: NDArray[np.uint8], source: ImageSet) -> None:
    if not np.ptp(images, axis=(1, 2)).all():
        raise InputError(f"{source.source} holds an image of one grey: it has no contrast to correlate with")


def greys_of(images: NDArray) -> Tensor:
    return torch.tensor(images) / 255


def weights_file(
    link: Link, model: Reconstructor | Projector, examples: Examples, **use: str
) -> dict[str, str | bytes]:
    """The model as a file for an `Outcome`. `use` names anything else that it holds for, such as a task."""
    kind, geometry = type(model).__name__.lower(), _geometry(link.bench) | use
    details = {
        "model": model.details(),
        "ports": Ports(inputs=_without_table(link.port), outputs=link.light).model_dump(mode="json"),
        "mean_image": examples.mean_image.tolist(),
    }
    weights = Weights(kind, model.state_dict(), geometry, details, fingerprints(examples.images))
    return {"weights.safetensors": weights_bytes(weights)}


class Ports(Settings):
    inputs: InputPort
    outputs: OutputPort


def _without_table(port: InputPort) -> InputPort:
    """A model is used with each day's own gamma table. Only its two ends are kept, for its sign."""
    phase_rad = port.encoding.phase_rad
    return replace(port, encoding=replace(port.encoding, phase_rad=phase_rad[:1] + phase_rad[-1:]))


@dataclass(frozen=True)
class StoredModel(Generic[Model]):
    path: Path
    model: Model
    ports: Ports | dict[str, Any]
    """Weights of format 1 have only the two regions."""
    trained_on: Fingerprints
    mean_image: NDArray[np.uint8] | None

    def link(self, bench: Bench) -> Link:
        """Calibrates, and refuses a model that was trained for another alignment.

        Two calibrations of one bench differ a little. The model needs the very ports that it learnt on.
        """
        now = calibrated_link(bench)
        ports = self.ports if isinstance(self.ports, Ports) else _format_1_ports(now, self.ports)
        for what, old, new, most_px in (
            ("the inputs' region on the panel", ports.inputs.region, now.port.region, ports.inputs.input_px),
            ("the camera's window", ports.outputs.window, now.light.window, _MOST_SHIFT_PX),
        ):
            if np.abs(np.subtract(old[:2], new[:2]) + np.subtract(old[2:], new[2:]) / 2).max() > most_px:
                raise InputError(
                    f"{self.path} was trained for another alignment: {what} is {list(old)} in the file and "
                    f"{list(new)} here"
                )
        encoding = now.port.encoding
        if encoding.phase_falls != ports.inputs.encoding.phase_falls:
            encoding = encoding.conjugated()
        encoding = replace(encoding, carrier=ports.inputs.encoding.carrier)
        outputs = replace(ports.outputs, exposure_s=now.light.exposure_s)
        return Link(bench, replace(ports.inputs, encoding=encoding), outputs)


def _format_1_ports(link: Link, placement: dict[str, Any]) -> Ports:
    """Such weights were trained on the bench file's own sizes, with a phase that rises."""
    file, light = link.bench.file, link.light
    region, window = (
        tuple(placement[key]) for key in ("the inputs' region on the panel", "the camera's window")
    )
    side_px = input_px(file, link.panel)
    across = float(footprint(file, link.panel).diameter_px) / side_px
    encoding = link.port.encoding.conjugated() if link.port.encoding.phase_falls else link.port.encoding
    row, column = np.add(light.centre_px, light.window[:2]) - window[:2]
    stride = output_stride(footprint(file, light.camera).bandwidth)
    return Ports(
        inputs=InputPort(encoding, region, side_px, (across, across), is_round=True),
        outputs=replace(light, window=window, centre_px=(float(row), float(column)), stride=stride),
    )


def read_model(
    bench: Bench, path: Path, kind: type[Model], data: Path | None, **use: str
) -> StoredModel[Model]:
    """Needs no light. Weights that do not list their images are taken to have seen `data`'s training part."""
    saved = load_weights(path, kind.__name__.lower(), _geometry(bench) | use)
    try:
        details = saved.details
        ports = validate(Ports, details["ports"], "ports") if "ports" in details else details["placement"]
        model = kind.empty(replace(saved, details=saved.details["model"]))
        model.load_state_dict(saved.tensors)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a whole {saved.kind}: {error}") from error
    bench.notes.append(f"The {model.design.method} {saved.kind} was read from {path}.")
    if (trained_on := saved.trained_on) is None:
        bench.notes.append("It does not list its training images: any training part of the data stands in.")
        trained_on = NO_IMAGES
        with suppress(InputError):  # a single picture, or a test set alone, has no such part
            trained_on = fingerprints(load_images(data, "train", side=IMAGE_SIDE).images)
    mean_image = np.array(saved.details["mean_image"], np.uint8) if "mean_image" in saved.details else None
    return StoredModel(path, model.to(bench.compute).eval(), ports, trained_on, mean_image)


def planned_sizes(bench: Bench) -> tuple[int, int, int]:
    """The inputs across the core, the outputs and the camera's pixels, roughly, before any light is on."""
    file, (panel, camera) = bench.file, link_ends(bench.file)
    if not (medium := the_medium(file)) or not medium[1].holds_light:
        return _UNKNOWN_SIZES
    light = footprint(file, camera)
    across = math.ceil(footprint(file, panel).diameter_px / input_px(file, panel)) + 1
    outputs = math.ceil(math.pi / 4 * (light.diameter_px / output_stride(light.bandwidth)) ** 2)
    return across, outputs, math.ceil(_WINDOW_OVER_CORE * light.diameter_px) ** 2


def _geometry(bench: Bench) -> dict[str, Any]:
    """The bench file's figures that tell one bench from another."""
    file, (panel, camera) = bench.file, link_ends(bench.file)
    geometry = {
        "wavelength_m": file.wavelength_m,
        "modulator": file.devices[panel].kind,
        "input_px": input_px(file, panel),
    }
    if medium := the_medium(file):
        figures = medium[1].model_dump(include={"core_diameter_m", "width_m", "na", "length_m"})
        geometry |= {f"{type(medium[1]).__name__.lower()}.{key}": value for key, value in figures.items()}
        geometry["the core on the camera"] = round(footprint(file, camera).diameter_px, 3)
    return geometry


def training_report(history: History, score: str) -> tuple[dict[str, float], list[Exhibit]]:
    """Metrics and curves. A method in closed form has none."""
    if not history.epoch:
        return {}, []
    curves: list[Exhibit] = [
        Curves("Training loss", history.epoch, {"training": history.loss}, "epoch", "MSE", log_y=True),
        Curves("Validation", history.epoch, {"the network alone": history.score}, "epoch", score),
    ]
    return {f"validation_{score}": history.score[-1], "epochs": history.epoch[-1]}, curves
