"""D2NN training beside torchoptics, on Fashion-MNIST at 300×300 in float32.

Both sides train the same network by the same loop: the gaps of Zheng et al., two masks, ten regions, eight
greys as three timed planes, and point samples at one pitch, which is what torchoptics models. It gets its
fastest correct method: the Fresnel impulse response (its Rayleigh–Sommerfeld kernel loses the phase in
float32, and its angular spectrum needs far more padding), with the last plane cut down to the detector.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from side_by_side import agree, compare, show, timed

WAVELENGTH_M, PITCH_M, GAPS_M = 515e-9, 8e-6, (0.1656, 0.2499, 0.1545)
SIDE, CAMERA, REGION, SPACING = 300, 100, 10, 24
GOAL, SHARPNESS = 0.82, 5.0
OUR_BATCHES, PEER_BATCHES = (16, 1024, 4096), (1, 2, 4, 16)

Energies = Callable[[torch.Tensor, list[torch.Tensor]], torch.Tensor]
"""[image, region], given images and phases."""


def training(
    energies: Energies, job: dict, batch: int, rate: float
) -> Iterator[tuple[float, list[torch.Tensor]]]:
    """Yields the seconds spent so far and the phases, after each step."""
    phases = [torch.tensor(phase, requires_grad=True) for phase in job["phases"]]
    images, labels = torch.from_numpy(job["images"]), torch.from_numpy(job["labels"])
    optimiser, seconds = torch.optim.Adam(phases, rate, fused=True), 0.0
    while True:
        started = time.perf_counter()
        picks = torch.randint(len(images), (batch,))
        found = energies(images[picks], phases)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(SHARPNESS * found.log(), labels[picks]).backward()
        optimiser.step()
        seconds += time.perf_counter() - started
        yield seconds, phases


def samples_per_second(energies: Energies, job: dict, batch: int) -> float:
    steps = training(energies, job, batch, 0.1)
    warm_s, _ = next(steps)
    for count, (seconds, _) in enumerate(steps, start=1):
        if count >= 3 and seconds - warm_s > 2:
            return count * batch / (seconds - warm_s)
    raise AssertionError("training never ends")


def peer(**job: np.ndarray) -> dict:
    import torchoptics

    torchoptics.set_default_dtype(torch.float32)
    torchoptics.set_default_spacing(PITCH_M)
    torchoptics.set_default_wavelength(WAVELENGTH_M)
    bits, owners, weights = (torch.from_numpy(job[key]) for key in ("bits", "owners", "weights"))

    def energies(images: torch.Tensor, phases: list[torch.Tensor]) -> torch.Tensor:
        data = bits[:, images.long()][:, :, owners][..., owners].to(torch.complex64)
        for distance_m, phase in zip(GAPS_M, [*phases, None], strict=True):
            shape = CAMERA if phase is None else SIDE
            data = torchoptics.Field(data).propagate(shape, distance_m, propagation_method="DIM_FRESNEL").data
            data = data if phase is None else data * torch.exp(1j * phase)
        frames = torch.tensordot(weights, data.real**2 + data.imag**2, 1)
        return torch.stack(
            [frames[:, y : y + REGION, x : x + REGION].sum((1, 2)) for y, x in job["corners"]], 1
        )

    answer = energies(torch.from_numpy(job["images"][:8]), list(torch.from_numpy(job["trial"])))
    rates = [samples_per_second(energies, job, batch) for batch in PEER_BATCHES]
    times, snapshots = [0.0], []
    for seconds, phases in training(energies, job, 16, 0.1):
        if seconds > times[-1] + job["limit_s"] / 10 or seconds > job["limit_s"]:
            times.append(seconds)
            snapshots.append(torch.stack(phases).detach().numpy())
        if seconds > job["limit_s"]:
            break
    return {"answer": answer.numpy(), "rates": rates, "times": times[1:], "snapshots": snapshots}


class Ours:
    """Trains first, because its masks are what the two sides must agree on, and its time sets the peer's."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments

    def make_job(self) -> dict:
        import hil
        from hil_models.d2nn.fast import FastPath
        from hil_models.d2nn.learning import TOLERANCE
        from hil_models.d2nn.network import Network
        from hil_models.d2nn.optics import Encoding, Optics
        from hil_models.d2nn.readout import Readout
        from hil_models.d2nn.slm_response import SlmResponse
        from hil_sim.optics.grid import Grid

        data, self.panel = hil.load_images(self.arguments.data, "train"), SlmResponse()
        grid, camera = Grid((SIDE, SIDE), PITCH_M), Grid((CAMERA, CAMERA), PITCH_M)
        optics = Optics(WAVELENGTH_M, grid, (grid, grid), camera, GAPS_M, (self.panel,) * 2)
        encoding = Encoding(levels=self.arguments.levels)
        readout = Readout.centred(10, REGION, SPACING, camera.shape)
        self.held_out = torch.tensor(data.images[:5000]), torch.tensor(data.labels[:5000])
        job = {
            "images": data.images[5000:],
            "labels": data.labels[5000:],
            "phases": torch.stack(list(Network(optics, encoding, readout).phases)).detach().numpy(),
            "bits": encoding.bits(),
            "owners": encoding.owners(SIDE),
            "weights": encoding.weights().astype(np.float32),
            "corners": np.array(readout.corners),
        }
        set_up_s, self.path = timed(lambda: FastPath(optics, encoding, readout, TOLERANCE), 1)
        for step, (seconds, phases) in zip(
            range(1, 2000), training(self.energies, job, 256, 0.1), strict=False
        ):
            if step % 20 == 0 and self.accuracy(phases) >= GOAL:
                self.goal_s = set_up_s + seconds
                return job | {
                    "trial": torch.stack(phases).detach().numpy(),
                    "limit_s": self.arguments.patience * self.goal_s,
                }
        raise SystemExit(f"ours did not reach {GOAL:.0%}")

    def energies(self, images: torch.Tensor, phases: list[torch.Tensor]) -> torch.Tensor:
        return self.path.energies(
            images, self.path.fold([self.panel.transmission(phase) for phase in phases])
        )

    @torch.no_grad()
    def accuracy(self, phases: list[torch.Tensor]) -> float:
        images, labels = self.held_out
        return float((self.energies(images, phases).argmax(1) == labels).float().mean())

    def run(self, **job: np.ndarray) -> dict:
        answer = self.energies(torch.from_numpy(job["images"][:8]), list(torch.from_numpy(job["trial"])))
        return {
            "answer": answer.numpy(),
            "rates": [samples_per_second(self.energies, job, n) for n in OUR_BATCHES],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="--peers names the peers' interpreter.")
    parser.add_argument("--data", required=True, help="the Fashion-MNIST folder")
    parser.add_argument("--levels", type=int, default=8, help="2 gives one plane an image")
    parser.add_argument(
        "--patience", type=float, default=25, help="stop the peer at this multiple of our time"
    )
    torch.manual_seed(0)
    side = Ours(parser.parse_known_args()[0])
    ours, theirs = compare(__doc__, side.make_job, side.run, peer)
    difference = np.linalg.norm(ours["answer"] - theirs["answer"]) / np.linalg.norm(theirs["answer"])
    agree("Region energies through trained masks", difference, 0.02)

    for name, rate, peer_rate in (
        ("each side's best batch", max(ours["rates"]), max(theirs["rates"])),
        ("batch 16", ours["rates"][OUR_BATCHES.index(16)], theirs["rates"][PEER_BATCHES.index(16)]),
    ):
        print(f"Samples/s at {name}: ours {rate:.0f}, torchoptics {peer_rate:.1f}, {rate / peer_rate:.0f}×")
    for seconds, snapshot in zip(theirs["times"], theirs["snapshots"], strict=True):
        if (score := side.accuracy(list(torch.from_numpy(snapshot)))) >= GOAL:
            return show(f"Time to {GOAL:.0%}", "torchoptics", side.goal_s, seconds)
    print(
        f"Time to {GOAL:.0%}: ours {side.goal_s:.3g} s, torchoptics stopped at {score:.1%} "
        f"after {seconds:.3g} s, so over {seconds / side.goal_s:.0f}× as fast"
    )


if __name__ == "__main__":
    main()
