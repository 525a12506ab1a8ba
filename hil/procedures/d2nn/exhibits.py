"""The pictures in the reports of `classify` and `hil train d2nn`."""

import numpy as np
from numpy.typing import NDArray

from hil.results.outcome import Curves, Images
from hil_devices.codecs import TAU
from hil_models.d2nn.network import Network
from hil_models.d2nn.readout import Readout
from hil_models.learning.training import History


def curves(history: History) -> list[Curves]:
    return [
        Curves("Training loss", history.epoch, {"loss": history.loss}, "epoch", "loss", log_y=True),
        Curves("Validation accuracy", history.epoch, {"accuracy": history.score}, "epoch", "accuracy"),
    ]


def masks(network: Network) -> Images:
    phases = [phase.detach().cpu().numpy() % TAU for phase in network.phases]
    labelled = [(f"layer {layer + 1}", phase) for layer, phase in enumerate(phases)]
    return Images("Masks (rad)", labelled, columns=2, colour_map="twilight")


def confusion(readout: Readout, energies: NDArray, labels: NDArray) -> NDArray[np.int64]:
    """Counts, [true class, predicted class]."""
    classes = readout.classes
    return np.bincount(labels * classes + readout.predict(energies), minlength=classes**2).reshape(
        classes, classes
    )


def scores(readout: Readout, energies: NDArray, labels: NDArray) -> list[Images]:
    by_class = np.eye(readout.classes)[labels].T @ energies
    percent = np.rint(100 * by_class / by_class.sum(1, keepdims=True).clip(1e-30)).astype(int)
    tables = {
        "Confusion matrix": (
            "true class (row) and prediction (column)",
            confusion(readout, energies, labels),
        ),
        "Energy distribution (%)": ("true class (row) and region (column)", percent),
    }
    return [
        Images(title, [table], columns=1, colour_map="Blues", annotate=True)
        for title, table in tables.items()
    ]


def outputs(readout: Readout, images: NDArray, labels: NDArray, frames: NDArray) -> Images:
    """Inputs above their frames, with the regions outlined."""
    outline = np.zeros(frames.shape[1:], bool)
    for grow, value in ((1, True), (0, False)):
        for top, left in readout.corners:
            side = readout.side_px + grow
            outline[max(top - grow, 0) : top + side, max(left - grow, 0) : left + side] = value
    predictions = readout.predict(readout.energies(frames))
    shown = [(f"class {label}", image) for label, image in zip(labels, images, strict=True)]
    seen = [
        (f"read as {prediction}", np.where(outline, frame.max() / 3, frame))
        for prediction, frame in zip(predictions, frames, strict=True)
    ]
    return Images("Example outputs", shown + seen, columns=len(images))
