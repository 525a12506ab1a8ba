"""Images to train and test on: users' files, the public sets, or a built-in synthetic set."""

from hil_models.datasets.idx import read_idx
from hil_models.datasets.loading import ImageSet, Split, load_images

__all__ = ["ImageSet", "Split", "load_images", "read_idx"]
