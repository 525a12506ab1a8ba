"""Errors, named by cause. The command line exits 2 on an `InputError` and 1 on a `BenchError`."""


class HilError(Exception):
    """An error whose message is written for the user, so no traceback is needed."""


class InputError(HilError, ValueError):
    """A file, option or argument is wrong."""


class OutOfRangeError(InputError):
    """A device was asked for something that it cannot do."""


class BenchError(HilError):
    """The bench misbehaved."""


class DeviceError(BenchError):
    """A device is absent, reported a fault, or ignored a command."""


class DeviceTimeoutError(DeviceError):
    """A device did not answer before its deadline."""


class SafetyError(BenchError):
    """Going on would be unsafe."""


class MeterCheckError(SafetyError, DeviceError):
    """The attenuators could not be vouched for. The message begins with the name of the device at fault."""


class RecordError(HilError):
    """The record cannot be written."""
