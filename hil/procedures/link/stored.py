"""A matrix that outlives its run: it saves and loads with all that it needs, and makes patterns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern
from hil.bench.ports import InputPort, OutputPort
from hil.benchfile.footprint import link_ends
from hil.benchfile.scenarios.link import MatrixMethod
from hil.benchfile.validation import validate
from hil.calibrate.exposure import auto_expose
from hil.calibrate.file import Geometry
from hil.calibrate.link.camera_footprint import SPECKLE_FILL
from hil.files.arrays import open_arrays
from hil.procedures.link.link import Link, Modulator
from hil.procedures.link.measure import (
    GOOD_ENOUGH,
    check_prediction,
    current_matrix,
    keep,
    kept_matrix,
    matrix_fact,
    matrix_options,
    measure_matrix,
    refresh,
)
from hil.procedures.link.targets import on_core
from hil_devices.errors import InputError
from hil_devices.settings import NonNegative, Settings
from hil_models.learning.weights import differences
from hil_models.matrix.transmission import TransmissionMatrix
from hil_models.shaping.projection import best_foci, closest_images

MAX_POINTS = 1024
_STEPS, _SPECKLES = 60, 8
_FRESH = 0.98  # the prediction correlation below which a stored matrix is refreshed
_HOPELESS = 0.3  # and below which a refresh cannot find its way back
_LOBES = 3  # of the Lanczos kernel that interpolates between outputs


class Description(Settings):
    """All that a stored matrix needs besides its numbers."""

    format: Literal[1] = 1
    geometry: Geometry
    """The bench file's figures that it holds for."""
    inputs: InputPort
    outputs: OutputPort
    settle_s: NonNegative
    flicker: NonNegative
    """The most by which it changes a speckle frame, over the frame's own deviation."""
    method: MatrixMethod


@dataclass(frozen=True, repr=False)
class MeasuredMatrix:
    """A transmission matrix, with the panel's encoding and the camera's window that it holds for.

    Points are (row, column) on the camera's sensor, in binned pixels.
    """

    transmission: TransmissionMatrix
    description: Description

    @classmethod
    def of(cls, bench: Bench) -> "MeasuredMatrix":
        """The bench's matrix, which is measured or refreshed if need be."""
        current_matrix(bench)
        return cls.last_of(bench)

    @classmethod
    def last_of(cls, bench: Bench) -> "MeasuredMatrix":
        """The matrix that was last measured on a bench, however old."""
        kept = matrix_fact(bench)
        sentinel = bench.sentinel.watching
        description = Description(
            geometry=_geometry(bench),
            inputs=kept.inputs,
            outputs=kept.outputs,
            settle_s=bench.settle_s[kept.inputs.encoding.panel],
            flicker=sentinel.noise if sentinel else 0.0,
            method=kept.method,
        )
        return cls(kept.transmission, description)

    @classmethod
    def load(cls, path: Path | str) -> "MeasuredMatrix":
        """From `save`'s file, or from the folder or the arrays.npz of a `tm` run."""
        path = Path(path) / "arrays.npz" if Path(path).is_dir() else Path(path)
        if not (file := open_arrays(path)) or "description" not in file.loaders:
            raise InputError(
                f"{path} does not say which patterns and pixels its matrix is for. Make one with "
                "`hil run tm`; hil.read_matrix reads the numbers of any other"
            )
        try:
            description = validate(Description, json.loads(file.read("description").tobytes()), "description")
        except (ValueError, InputError) as error:
            raise InputError(f"{path} is damaged, or from a later version:\n{error}") from None
        matrix, offset = (file.read(key).astype(np.complex64) for key in ("matrix", "offset"))
        inputs, outputs = description.inputs.inputs, description.outputs.outputs
        is_whole = matrix.shape == (outputs.sum(), inputs.sum()) and offset.shape == (len(matrix),)
        if not (is_whole and np.isfinite(matrix).all() and np.isfinite(offset).all()):
            raise InputError(f"{path} is damaged: it lacks a finite number for each input at each output")
        return cls(TransmissionMatrix(matrix, offset, inputs, outputs), description)

    def arrays(self) -> dict[str, NDArray]:
        """The contents of its file. The description is JSON, as bytes."""
        text = self.description.model_dump_json().encode()
        return vars(self.transmission) | {"description": np.frombuffer(text, np.uint8)}

    def save(self, path: Path | str) -> None:
        """To a new NPZ file."""
        try:
            with Path(path).open("xb") as file:
                np.savez(file, allow_pickle=False, **self.arrays())
        except FileExistsError:
            raise InputError(f"{path} exists, and is never overwritten: give another name") from None
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    @property
    def centre_px(self) -> tuple[int, int]:
        """The pixel in the middle of the light."""
        row, column = np.add(self.description.outputs.window[:2], self.description.outputs.centre_px)
        return round(row), round(column)

    @cached_property
    def _modulator(self) -> Modulator:
        return Modulator(self.description.inputs)

    def pattern(self, phases: ArrayLike) -> Pattern:
        """The pattern for one phase at each input, in radians."""
        return self._modulator.pattern(self._phases(phases))

    def predict(self, phases: ArrayLike) -> NDArray[np.float32]:
        """The intensity at each output for that pattern, with the panel's crosstalk and rounding."""
        return self.transmission.intensity(self._modulator.fields(self._phases(phases)[None]))[0]

    def _phases(self, phases: ArrayLike) -> NDArray:
        values, count = np.asarray(phases), self._modulator.input_count
        if values.shape != (count,) or values.dtype.kind not in "if" or not np.isfinite(values).all():
            raise InputError(f"phases must be {count} finite radians, not {values.dtype} {values.shape}")
        return values

    def focus(self, points: ArrayLike, powers: Sequence[float] | None = None) -> Pattern:
        """The pattern that lights one point or several at once, equally or in the ratio of `powers`."""
        try:
            places = np.atleast_2d(np.asarray(points, float))
        except (ValueError, TypeError):
            places = np.empty(0)
        if places.shape[1:] != (2,) or not 0 < len(places) <= MAX_POINTS:
            raise InputError(f"focus takes one (row, column), or a list of up to {MAX_POINTS:,} of them")
        shares = np.ones(len(places)) if powers is None else np.asarray(powers, float)
        if shares.shape != (len(places),) or not (np.isfinite(shares) & (shares > 0)).all():
            raise InputError(f"powers must be {len(places)} positive numbers, one for each point")
        rows = np.stack([self._row_at(place) for place in places])
        (phases,) = best_foci(self.transmission, rows[None], shares, self._modulator.response, 0, _STEPS)
        return self._modulator.pattern(phases)

    def picture(self, image: ArrayLike) -> Pattern:
        """The pattern that draws a picture [row, column] of intensities, across 70% of the light."""
        greys = np.asarray(image)
        if (
            greys.ndim != 2
            or greys.dtype.kind not in "buif"
            or not np.isfinite(greys).all()
            or greys.min() < 0
        ):
            raise InputError("a picture has rows and columns of finite intensities, none of them negative")
        if not greys.any():
            raise InputError("the picture is black")
        light = self.description.outputs
        target = on_core(light, (greys / greys.max() * 255).round().astype(np.uint8)[None])[:, light.outputs]
        return self._modulator.pattern(
            closest_images(self.transmission, target, self._modulator.response, _STEPS)[0]
        )

    def photograph(self, bench: Bench, pattern: Pattern) -> NDArray[np.float32]:
        """Show a pattern, and return a well-exposed frame of the sensor's size, 0 outside the window."""
        link = self._link(bench)
        auto_expose(bench, [pattern])
        sensor = np.zeros([side // link.light.binning for side in bench.camera.spec.shape], np.float32)
        sensor[bench.view().region.slices] = bench.measure([pattern])[0]
        return sensor

    def checked(self, bench: Bench) -> "MeasuredMatrix":
        """This matrix if it still predicts the bench's frames; else it refreshed, or else a new one.

        The bench keeps the result, so later scenarios use it. `bench.notes` says which it was.
        """
        link, options = self._link(bench), matrix_options(bench)
        # The light may have become brighter or dimmer, so the exposure and the matrix's scale are renewed.
        speckles = list(link.patterns(link.random_phases(_SPECKLES, "exposure")))
        link = Link(
            bench, link.port, replace(link.light, exposure_s=auto_expose(bench, speckles, fill=SPECKLE_FILL))
        )
        predicted = self.transmission.intensity(link.fields(link.random_phases(_SPECKLES, "exposure")))
        gain = np.sqrt(np.float32(bench.measure(speckles)[:, link.outputs].mean() / predicted.mean()))
        tm = TransmissionMatrix.of_rows(self.transmission.rows * gain, link.inputs, link.outputs)
        start_s, (score, _) = bench.clock.now(), check_prediction(link, tm, "stored matrix")
        note = f"The stored matrix predicted new frames to {score:.3f}"
        if score >= _HOPELESS:
            bench.sentinel.watch(
                link.pattern(link.random_phases(1, "sentinel")[0]), noise=self.description.flicker
            )
            keep(link, tm, start_s, self.description.method)
        if score >= _FRESH:
            bench.notes.append(f"{note}, and was used as it is.")
        elif (
            score >= _HOPELESS
            and (score := check_prediction(link, refresh(link, tm, options))[0]) >= GOOD_ENOUGH
        ):
            bench.notes.append(f"{note}, and to {score:.3f} once it was refreshed.")
        else:
            bench.notes.append(f"{note}. It could not be refreshed, so the bench was measured anew.")
            bench.calibration.forget()
            measure_matrix(bench, options)
        return self.last_of(bench)

    def _link(self, bench: Bench) -> Link:
        """Refuses another bench. It needs no calibration, since the description has all that one gave."""
        about, file, panel = self.description, bench.file, self.description.inputs.encoding.panel
        if changes := differences(about.geometry, _geometry(bench)):
            raise InputError(f"the matrix is for another bench: {changes}")
        if file.devices[panel].setup.settle_s is None:
            bench.settle_s[panel] = about.settle_s
        return Link(bench, about.inputs, about.outputs)

    def _row_at(self, place: NDArray) -> NDArray:
        """The matrix and its offset at any point, by interpolation between the outputs."""
        light = self.description.outputs
        within = place - light.window[:2]
        if (
            not ((within >= 0) & (within <= np.subtract(light.window[2:], 1))).all()
            or not light.lit[*within.round().astype(int)]
        ):
            raise InputError(
                f"the point ({place[0]:g}, {place[1]:g}) is outside the light, which is about "
                f"{light.width_px:.0f} pixels wide round {self.centre_px}"
            )
        steps = (np.argwhere(light.outputs) - within) / light.stride
        (near,) = (np.abs(steps) < _LOBES).all(axis=1).nonzero()
        weights = (np.sinc(steps[near]) * np.sinc(steps[near] / _LOBES)).prod(axis=1)
        return np.append(weights @ self.transmission.matrix[near], weights @ self.transmission.offset[near])

    def __repr__(self) -> str:
        outputs, inputs = self.transmission.matrix.shape
        return f"MeasuredMatrix({inputs} inputs to {outputs} outputs round pixel {self.centre_px})"


def _geometry(bench: Bench) -> Geometry:
    file, (panel, camera) = bench.file, link_ends(bench.file)
    geometry: Geometry = {
        "wavelength_m": file.wavelength_m,
        "calibration.input_px": file.calibration.input_px,
    }
    for name in (panel, camera):
        entry = file.devices[name]
        figures = entry.spec.model_dump(mode="json", include={"shape", "pitch_m", "bits"})
        figures |= entry.setup.model_dump(mode="json", include={"window", "binning"})
        geometry |= {
            f"devices.{name}.{key}": value for key, value in (figures | {"kind": entry.kind}).items()
        }
    return geometry


def matrix_for(bench: Bench, path: Path | None, link: Link | None = None) -> tuple[Link, TransmissionMatrix]:
    """For a scenario: the matrix stored at `path` once it has been checked, or else the bench's own."""
    if path is None:
        return current_matrix(bench, link=link)
    MeasuredMatrix.load(path).checked(bench)
    return kept_matrix(bench)
