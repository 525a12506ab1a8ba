"""Mean 2D entropy of the training images, as in Fig. 1 of Zheng et al.

They do not define their measure. This one is the entropy of each image's joint histogram of a pixel's
grey and the floored mean of its eight neighbours, with black beyond the edges.
"""

import argparse

import numpy as np
from scipy import ndimage

import hil


def entropy_bits(images: np.ndarray) -> np.ndarray:
    ring = np.array([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]])
    greys = images.astype(np.int32)
    pairs = (256 * greys + ndimage.convolve(greys, ring, mode="constant") // 8).reshape(len(images), -1)
    shares = (np.unique(image, return_counts=True)[1] / image.size for image in pairs)
    return np.array([-share @ np.log2(share) for share in shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("fashion_mnist")
    arguments = parser.parse_args()
    digits, clothes = (
        hil.load_images(path, "train").images for path in (arguments.mnist, arguments.fashion_mnist)
    )
    for name, images, paper in (
        ("Fashion-MNIST", clothes, 6.58),
        ("MNIST", digits, 3.34),
        ("MNIST, binarised", 255 * (digits > 127).astype(np.uint8), 1.65),
    ):
        print(f"{name:17} {entropy_bits(images).mean():.2f} bits (paper: {paper})")


if __name__ == "__main__":
    main()
