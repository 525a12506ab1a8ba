"""A lab whose laser, SLM, medium and camera are openwfs's simulation, behind a user's own drivers."""

import astropy.units as u
import numpy as np
from openwfs.simulation import SLM, Camera, Shutter, SimulatedWFS

import hil

PANEL, SENSOR = (32, 32), (16, 16)
STROKE_RAD = 2.3 * np.pi
POWER_W, EXPOSURE_S, SPECKLE_COUNTS = 1e-3, 1e-3, 300  # the mean count at that power and exposure


class Table:
    """openwfs's chain of devices, which the three drivers share."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        response = STROKE_RAD * np.linspace(0, 1, 256) ** 1.3
        self.slm = SLM(PANEL, phase_response=response, non_modulated_field_fraction=0.05)
        matrix = rng.standard_normal((*SENSOR, *PANEL, 2), np.float32).view(np.complex64)[..., 0]
        self.medium = SimulatedWFS(t=matrix, slm=self.slm, multi_threaded=False)
        self.gate = Shutter(self.medium)
        self.camera = Camera(
            self.gate,
            exposure=(EXPOSURE_S * u.s).to(u.ms),  # openwfs scales the light rightly only from ms
            analog_max=2 * np.prod(PANEL) * 4095 / SPECKLE_COUNTS,
            digital_max=4095,
            amplifier_bias=20,
            shot_noise=True,
            gaussian_noise_std=1.0,
            multi_threaded=False,
            generator=rng,
        )


TABLE = Table(seed=0)


class Options(hil.DriverOptions):
    port: int  # drivers with equal options are taken for one device


class Laser:
    def __init__(self, name, spec, options, clock):
        self.name, self.spec = name, spec
        self.set_emission(False)
        self.set_power(0.0)

    def identify(self):
        return "openwfs beam"

    def set_power(self, power_w):
        if not 0 <= power_w <= self.spec.max_power_w:
            raise hil.OutOfRangeError(f"{self.name}: {power_w} W is out of range")
        self._power_w = power_w
        TABLE.medium.beam_amplitude = np.float32(np.sqrt(power_w / POWER_W))
        return power_w

    def set_emission(self, on):
        TABLE.gate.open = on
        return on

    def read_power(self):
        return self._power_w if TABLE.gate.open else 0.0

    def close(self):
        self.set_emission(False)


class Slm:
    def __init__(self, name, spec, options, clock):
        self.name, self.spec = name, spec

    def identify(self):
        return "openwfs SLM"

    def show(self, codes, region):
        panel = np.zeros(self.spec.shape, np.float32)
        place = panel[region.slices]
        if codes.dtype.kind != "u" or not codes.shape == region.shape == place.shape or codes.max() > 255:
            raise hil.OutOfRangeError(f"{self.name}: these codes do not fit {region}")
        place[:] = codes
        TABLE.slm.set_phases(panel * (2 * np.pi / 256))  # openwfs rounds these back to the same codes

    def close(self):
        pass


class Sensor(hil.CameraDriver):
    def _open(self):
        pass

    def _identify(self):
        return "openwfs camera"

    def _set_exposure(self, exposure_s):
        TABLE.camera.exposure = exposure_s * u.s
        return exposure_s

    def _snap(self):
        return np.asarray(TABLE.camera.read())

    def _close(self):
        pass


OPENWFS = hil.Driver(
    Options,
    {"laser": f"{__name__}:Laser", "slm": f"{__name__}:Slm", "camera": f"{__name__}:Sensor"},
    "openwfs",
    "It is only a simulation.",
)
