"""The `[scenarios.classify]` table, which also steers `hil train d2nn` and the d2nn calibration."""

from typing import Annotated, Literal

from pydantic import Field

from hil_devices.settings import Count, File, Flag, Fraction, NonNegative, Positive, Settings, Whole

Length = Annotated[Count, Field(le=1200)]
Window = Annotated[Count, Field(ge=16, le=1200)]


class ClassifyOptions(Settings):
    data: File | None = None
    """Labelled images. By default, the built-in synthetic digits."""
    masks: File | None = None
    """A masks.safetensors from `hil train d2nn`. By default, the run trains its own."""

    image_side: Annotated[Count, Field(ge=4, le=64)] = 28
    """Images are resized to this many pixels square."""
    image_px: Window = 200
    """Side of the image on the DMD, in mirrors."""
    levels: Annotated[Count, Field(ge=2, le=256)] = 8
    """Grey levels."""
    schedule: Literal["binary", "equal"] = "binary"
    """Planes timed 1, 2, 4..., or one equal plane for each level."""
    mask_px: Window = 320
    """Side of each mask, in SLM pixels."""
    camera_px: Window = 128
    """Side of the camera's window, in binned pixels."""
    region_px: Length = 16
    """Side of each detector region, in binned pixels."""
    region_spacing_px: Length = 26
    """Distance between the centres of neighbouring regions."""
    differential: Flag = False
    """Score each class by the contrast between two regions."""

    train_images: Annotated[Count, Field(ge=10)] | None = None
    """How many training images to use. By default, all."""
    epochs: Count = 60
    """Passes over the training images on ideal optics."""
    batch_size: Count = 1000
    """Images in a step."""
    learning_rate: Positive = 0.2
    """Adam's peak step, in radians."""
    mixed_precision: Flag = False
    """Multiply each batch in bfloat16, which is faster on a GPU and on CPUs that have it."""
    misalignment_px: NonNegative = 0.2
    """Random shift of each mask during training, rms."""
    noise: Fraction = 0.005
    """Random relative error of each region's energy during training, rms."""
    shifted_share: Fraction = 0.0
    """Share of the training images that are moved by up to one pixel. It helps on handwriting."""
    brightness: Annotated[Fraction, Field(le=0.3)] = 0.07
    """Random relative change of each training image's brightness, rms."""

    adapt_epochs: Whole = 8
    """Passes over the training images on the calibrated model."""
    fine_tune_images: Whole = 20000
    """Training images shown on the bench to fine-tune the masks."""
    region_images: Annotated[Whole, Field(le=5000)] = 1000
    """Training images shown on the bench to place the regions."""
    test_images: Count | None = None
    """How many test images to classify. By default, all."""
    uncalibrated_images: Whole = 1000
    """Test images that are also classified before calibration, for comparison."""
