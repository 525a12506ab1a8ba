"""What each measured imperfection would cost masks that were made for ideal optics."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from hil_models.d2nn.network import Network
from hil_models.d2nn.optics import Optics
from hil_models.d2nn.slm_response import SlmResponse


def imperfect(network: Network, real: Optics) -> Iterator[tuple[str, Network]]:
    """`network` with one of the imperfections of `real` at a time, and lastly with all of them."""
    ideal, panels = network.optics, real.panels
    for name, changes in {
        "gaps": {"gaps_m": real.gaps_m},
        "SLM offsets and rotations": {"layers": real.layers},
        "camera offset and rotation": {"camera": real.camera},
        "flatness": {"panels": tuple(SlmResponse(flatness_rad=panel.flatness_rad) for panel in panels)},
        "crosstalk": {"panels": tuple(SlmResponse(crosstalk_px=panel.crosstalk_px) for panel in panels)},
        "unmodulated light": {
            "panels": tuple(
                SlmResponse(unmodulated=p.unmodulated, unmodulated_rad=p.unmodulated_rad) for p in panels
            )
        },
        "DMD contrast": {"dmd_leak": real.dmd_leak},
    }.items():
        yield name, network.on(replace(ideal, **changes))  # type: ignore[arg-type]

    shown = [
        torch.from_numpy(panel.gamma.decode(codes))
        for panel, codes in zip(panels, network.codes(), strict=True)
    ]
    yield "gamma", Network(ideal, network.encoding, network.readout, shown)
    yield "all together", Network(real, network.encoding, network.readout, shown)
