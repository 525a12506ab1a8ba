"""What a user can choose. Checking a bench file needs these, and must not import torch."""

from typing import Literal

Task = Literal["amplitude", "phase"]
NetworkKind = Literal["refined", "dense", "linear", "vgg", "resnet"]
IMAGE_SIDE = 28
