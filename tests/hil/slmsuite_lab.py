"""A lab whose SLM, lens and camera are slmsuite's simulation, behind our `slmsuite` driver."""

import numpy as np
from slmsuite.hardware.cameras.simulated import SimulatedCamera
from slmsuite.hardware.slms.simulated import SimulatedSLM

import hil
from hil_devices.drivers.slmsuite import SlmsuiteCamera, SlmsuiteSlm

PANEL, SENSOR = (160, 192), (224, 256)
FOCAL_MM, TURN_RAD, ZERO_ORDER_PX = 36.0, 0.03, (131.4, 107.7)  # the bench file says 35 mm
RESPONSE_TURNS = 1.15 * np.linspace(0, 1, 256) ** 1.2
COUNTS_PER_J = 2e11
BLACK_COUNTS, NOISE_COUNTS = 20, 1.5

_Y, _X = (np.indices(PANEL) - np.reshape([83, 91], (2, 1, 1))) / 64  # in waists from the beam's centre
BEAM = np.exp(-(_X**2 + _Y**2))
# Defocus, astigmatism and coma.
ABERRATION_RAD = 2.5 * (_X**2 + _Y**2) + 2 * _X * _Y + 0.8 * _X * (_X**2 + _Y**2 - 1)

_RNG = np.random.default_rng(0)
SLM = SimulatedSLM(
    PANEL[::-1],
    wav_um=0.532,
    source={"amplitude_sim": BEAM / np.linalg.norm(BEAM), "phase_sim": ABERRATION_RAD},
    gamma_sim=RESPONSE_TURNS,
    gpu=False,
)
CAMERA = SimulatedCamera(
    SLM,
    SENSOR[::-1],
    pitch_um=5.86,
    bitdepth=12,
    noise={"read": lambda frame: _RNG.normal(BLACK_COUNTS, NOISE_COUNTS, frame.shape)},
)
CAMERA.set_affine(f_eff=FOCAL_MM, units="mm", theta=TURN_RAD, offset=ZERO_ORDER_PX)


class Slm(SlmsuiteSlm):
    def _connect(self):
        return SLM


class Camera(SlmsuiteCamera):
    def _connect(self):
        return CAMERA  # it needs the SLM as an argument, which a bench file cannot give


class Laser:
    """slmsuite has no laser, so this sets its camera's gain."""

    def __init__(self, name, spec, options, clock):
        self.name, self.spec = name, spec
        self._power_w = 0.0
        self.set_emission(False)

    def identify(self):
        return "slmsuite beam"

    def set_power(self, power_w):
        self._power_w = power_w
        self.set_emission(self._on)
        return power_w

    def set_emission(self, on):
        self._on = on
        CAMERA.gain = COUNTS_PER_J * self.read_power()
        return on

    def read_power(self):
        return self._power_w * self._on

    def close(self):
        self.set_emission(False)


class Options(hil.DriverOptions):
    port: int  # drivers with equal options are taken for one device


SLMSUITE = hil.Driver(
    Options,
    {"laser": f"{__name__}:Laser", "slm": f"{__name__}:Slm", "camera": f"{__name__}:Camera"},
    "slmsuite",
    "It is only a simulation.",
)
