"""The options of the scenarios that run from one panel to one camera."""

from typing import Annotated, Literal

from pydantic import Field

from hil_devices.settings import Count, File, Flag, Positive, Settings, Whole
from hil_models.imaging.choices import IMAGE_SIDE, NetworkKind, Task
from hil_models.matrix.bases import BasisName

MatrixMethod = Literal["holography", "phase-stepping", "intensity"]


class MatrixOptions(Settings):
    method: MatrixMethod | None = None
    """By default intensity for `reconstruct` and `drift`, or with no usable arm; else holography."""
    sampling: Annotated[Count, Field(ge=5, le=32)] = 8
    """The most frames for each input, by the intensity method."""
    basis: BasisName = "plane-wave"
    """The probes of the other two methods."""
    steps: Annotated[Count, Field(ge=2, le=64)] | None = None
    """Phases at which each probe is shown. By default 2 for holography, 4 for stepping, and 16 for pixels."""
    track_every: Whole = 8
    """Frames between two looks at the reference arm's drift. 0 turns tracking off."""
    max_age_s: Positive = 600.0
    """A later scenario on the same open bench refreshes an older matrix, or measures it again."""


class StoredMatrixOptions(Settings):
    matrix: File | None = None
    """The arrays.npz of an earlier `tm`. It is tested, and refreshed or replaced if it has drifted."""


class FocusOptions(StoredMatrixOptions):
    method: Literal["optimised", "conjugate", "complex"] = "optimised"
    """Optimise the panel's codes, only conjugate the matrix's row, or encode amplitude as well as phase."""
    points: Annotated[Count, Field(le=1000)] = 8
    """Foci, on a spiral from the middle of the light."""


class DriftOptions(Settings):
    wait_s: Annotated[Positive, Field(le=7 * 86400)] = 3600.0
    """How long the medium is left to drift, in the dark."""
    checks: Annotated[Count, Field(le=1000)] = 6
    """Times during the wait at which the matrix is tested."""


class NetworkOptions(Settings):
    weights: File | None = None
    """A weights.safetensors from an earlier run, in place of training."""
    train_count: Annotated[Count, Field(ge=20, le=200_000)] = 20_000
    """Training pairs. Beyond the images that there are, turned, mirrored and shifted copies are used."""
    epochs: Count = 6
    """Passes over the training pairs."""
    width: Annotated[Count, Field(le=8192)] | None = None
    """Hidden units of a dense network (512), or feature maps of a VGG or ResNet (64)."""
    blocks: Annotated[Count, Field(le=64)] | None = None
    """Blocks of two convolutions in a VGG (10) or a ResNet (9)."""
    learning_rate: Positive | None = None
    """For a VGG or ResNet, by default the constant rate of Rahmani et al. One given is a cosine's peak."""
    batch_size: Count | None = None
    """By default that of Rahmani et al. for a VGG or ResNet, and 128 for a dense network."""
    mixed_precision: Flag = False
    """Train in bfloat16, which is faster on a GPU and on CPUs that have it."""
    max_training_s: Positive | None = None
    """Stop training after this long."""


class ProjectOptions(NetworkOptions, StoredMatrixOptions):
    data: File | None = None
    """A picture, a folder of pictures, an IDX set or an NPZ. By default, built-in synthetic characters."""
    count: Annotated[Count, Field(le=5000)] = 100
    """Images to project, drawn at random if there are more."""
    method: Literal["optimised", "inverse", "network"] = "optimised"
    """Optimise the panel's codes, take the phase of the regularised inverse, or teach that to a network."""
    iterations: Annotated[Count, Field(le=10_000)] = 60
    """Steps of that optimisation."""
    network: Literal["dense", "vgg", "resnet"] = "dense"
    """That network. Rahmani et al. use the VGG."""
    train_data: File | None = None
    """The images that it learns from. By default, the training part of `data`."""


class ReconstructOptions(NetworkOptions):
    data: File | None = None
    """Images to train and test on. By default, built-in synthetic characters."""
    transfer: tuple[File, ...] = ()
    """More sets to test on, which are never trained on."""
    count: Annotated[Count, Field(le=20_000)] = 1000
    """Test images from each set, drawn at random if there are more."""
    task: Task = "amplitude"
    """Whether an image's greys are the field's amplitude, or its phase from 0 to π."""
    method: NetworkKind = "refined"
    """`refined` is the `dense` answer, improved through the measured matrix."""
    pairs: Literal["matrix", "camera"] = "matrix"
    """Compute the training speckle through the measured matrix, or show every training image."""
    training: Literal["data", "plane-waves"] = "data"
    """Train on plane waves in place of `data`, as Rahmani et al. did to show a set that does not transfer."""
    side: Annotated[Count, Field(ge=4, le=128)] = IMAGE_SIDE
    """The size at which a VGG or ResNet sees the speckle and draws its answer."""
