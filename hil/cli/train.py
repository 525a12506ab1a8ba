"""`hil train`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hil.cli import common
from hil_devices.errors import InputError

if TYPE_CHECKING:
    from hil.benchfile import BenchFile
    from hil.results.result import Result

_MODELS = {
    **{
        method: ("reconstruct", {"method": method})
        for method in ("refined", "dense", "linear", "vgg", "resnet")
    },
    "projector": ("project", {"method": "network"}),
    "d2nn": ("classify", {}),
}
# A scenario's own limits suit its default method. Training has only to show that the model learnt.
_LEARNT = {
    "reconstruct": {"correlation": {"min": 0.5}, "gain_over_mean_image": {"min": 0.15}},
    "project": {"correlation": {"min": 0.5}},
    "classify": {"accuracy": {"min": 0.5}},
}


def train(
    model: Annotated[str, typer.Argument(help=f"{', '.join(_MODELS)}.")],
    bench: common.BenchOption,
    target: common.TargetOption = "sim",
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    data: common.DataOption = None,
    out: common.OutOption = None,
    device: common.DeviceOption = "cpu",
    allow_emission: common.EmissionOption = False,
    record: common.RecordOption = True,
) -> None:
    """Train a model, score it on test images, and save its weights for `hil run`.

    A fibre's models are trained on the bench, with the options of `reconstruct` or `project`. The D2NN is
    trained on ideal optics, with those of `classify`, and goes on from a checkpoint in the --out folder.
    """
    from hil.benchfile import load_bench
    from hil.benchfile.validation import choose

    scenario, chosen = choose(_MODELS, model, "the model")
    if model == "d2nn" and (target, seed) != ("sim", 0):
        raise InputError("d2nn trains on ideal optics with a fixed seed, so --target and --seed do not apply")
    file = load_bench(load_bench(bench, {f"limits.{scenario}": _LEARNT[scenario]}), overrides or [])
    from hil.runs import running
    from hil.runs.folders import new_folder

    options: dict[str, Any] = {**chosen, **({"data": data} if data else {})}
    folder = out or new_folder(f"train-{model}")
    with common.what_next(folder), common.progress_bars() as progress:
        if model == "d2nn":
            result = _train_d2nn(file, options, folder, device, progress)
        else:
            result = running.run(
                scenario,
                file,
                target,
                seed=seed,
                out=folder,
                compute=device,
                allow_emission=allow_emission,
                progress=progress,
                record=record,
                weights=None,
                **options,
            )
    common.conclude(result)


def _train_d2nn(
    file: "BenchFile",
    options: dict[str, Any],
    folder: Path,
    device: str,
    progress: Callable[[str, int, int | None], None],
) -> "Result":
    from hil.runs.opening import check_compute
    from hil.runs.train_masks import train_d2nn
    from hil.scenarios import find_scenario

    check_compute(device)
    settings: Any = find_scenario("classify").options_for(file, options)
    return train_d2nn(file, settings, folder, device, progress)
