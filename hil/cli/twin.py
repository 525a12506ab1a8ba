"""`hil twin`."""

from hil.cli import common


def twin(
    bench: common.BenchOption,
    target: common.TargetOption = "sim",
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    out: common.OutOption = None,
    allow_emission: common.EmissionOption = False,
) -> None:
    """Measure a fibre bench, and write a bench file whose emulators behave like it."""
    from hil.runs.folders import new_folder
    from hil.runs.twin import make_twin

    with common.progress_bars() as progress:
        result = make_twin(
            bench,
            out or new_folder("twin"),
            target,
            seed=seed,
            overrides=overrides or [],
            allow_emission=allow_emission,
            progress=progress,
        )
    common.conclude(result)
