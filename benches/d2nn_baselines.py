"""Digital baselines for the diffractive network, on the same eight-level images."""

import argparse

import torch
from torch import nn

import hil
from hil_devices.codecs import quantise_grey
from hil_models.learning.training import Recipe, train


def examples(path: str, split: str) -> list[torch.Tensor]:
    found = hil.load_images(path, split, side=28)
    return [torch.tensor(quantise_grey(found.images, 8))[:, None] / 7, torch.tensor(found.labels)]


def accuracy(model: nn.Module, training: list[torch.Tensor], test: list[torch.Tensor]) -> float:
    def loss(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(images), labels)

    def score(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return model(images).argmax(1) == labels

    train(model, training, loss, score, Recipe(epochs=5, batch_size=128, learning_rate=5e-3))
    with torch.no_grad():
        return float(score(*test).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="labelled image sets with ten classes")
    for path in parser.parse_args().data:
        torch.manual_seed(0)
        models = {
            "linear": nn.Sequential(nn.Flatten(), nn.Linear(784, 10)),
            "small CNN": nn.Sequential(
                nn.Conv2d(1, 16, 5, stride=2, padding=2),
                nn.ReLU(),
                nn.Conv2d(16, 32, 3, stride=2, padding=1),
                nn.ReLU(),
                nn.Flatten(),
                nn.Linear(32 * 7 * 7, 64),
                nn.ReLU(),
                nn.Linear(64, 10),
            ),
        }
        training, test = examples(path, "train"), examples(path, "test")
        for name, model in models.items():
            print(f"{path}: {name}: {100 * accuracy(model, training, test):.2f}%")


if __name__ == "__main__":
    main()
