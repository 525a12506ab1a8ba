"""Trained tensors on disk: safetensors, with the format version and the bench's geometry inside."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hil_devices.errors import InputError
from hil_models.datasets.copies import LENGTH, Fingerprints
from hil_models.reading import check_size

FORMAT = 1
HEADER_KEY = "optics-hil"
_TRAINED_ON = "trained_on"


@dataclass(frozen=True)
class Weights:
    kind: str
    """Which model the tensors belong to."""
    tensors: Mapping[str, torch.Tensor]
    geometry: Mapping[str, Any]
    """The figures of the bench that the model depends on, by name, as JSON values."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Anything else that is needed to rebuild the model, as JSON values."""
    trained_on: Fingerprints | None = None
    """The images that the model has seen, which must never be its test images."""


def save_weights(path: Path, weights: Weights) -> None:
    """Write `path`. An interruption leaves the earlier file whole."""
    draft_of(path).write_bytes(weights_bytes(weights))
    draft_of(path).replace(path)


def draft_of(path: Path) -> Path:
    return path.with_name(path.name + ".partial")


def weights_bytes(weights: Weights) -> bytes:
    header = {
        "format": FORMAT,
        "kind": weights.kind,
        "geometry": dict(weights.geometry),
        "details": dict(weights.details),
    }
    tensors = {
        name: tensor.detach().to("cpu", copy=True).resolve_conj().contiguous()
        for name, tensor in weights.tensors.items()
    }
    if weights.trained_on is not None:
        tensors[_TRAINED_ON] = torch.tensor(weights.trained_on)
    return save(tensors, {HEADER_KEY: json.dumps(header)})


def load_weights(path: Path, kind: str, geometry: Mapping[str, Any] | None = None) -> Weights:
    """Read weights of `kind`, and refuse them if they were made for another `geometry`."""
    try:
        check_size(path, [path.stat().st_size], np.uint8)
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} cannot be read as safetensors weights: {error}") from error
    if "format" not in header:
        raise InputError(f"{path} was not written by optics-hil: it names no format and no bench")
    if header["format"] != FORMAT:
        raise InputError(f"{path} has format {header['format']}, and this version reads format {FORMAT}")
    if header["kind"] != kind:
        raise InputError(f"{path} holds {header['kind']} weights, not {kind} weights")
    if geometry is not None and (changes := differences(header["geometry"], geometry)):
        raise InputError(f"{path} was trained for another bench: {changes}")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: it holds values that are not finite")
    trained_on = tensors.pop(_TRAINED_ON).numpy().reshape(-1, LENGTH) if _TRAINED_ON in tensors else None
    return Weights(kind, tensors, header["geometry"], header["details"], trained_on)


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Each figure that differs between a file and the present job, by name. Empty if none does."""
    wanted = json.loads(json.dumps(dict(wanted)))
    return "; ".join(
        f"{name} is {saved.get(name, 'absent')} in the file and {wanted.get(name, 'absent')} here"
        for name in sorted(saved.keys() | wanted.keys())
        if saved.get(name) != wanted.get(name)
    )
