"""Trains the network that `tilewright demo` embeds, and saves it with the images that it never saw.

usage: train_digits.py src/bin/tilewright/digits.safetensors

Data: E. Alpaydin and C. Kaynak (1998), Optical Recognition of Handwritten Digits, UCI Machine
Learning Repository, CC BY 4.0, in the copy of 1,797 images that ships with scikit-learn.
"""

import sys

import numpy as np
from safetensors.numpy import save_file
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def main(path: str) -> None:
    images, labels = load_digits(return_X_y=True)
    train, held_out, train_labels, held_out_labels = train_test_split(
        images / 16, labels, test_size=360, stratify=labels, random_state=0
    )
    network = MLPClassifier(hidden_layer_sizes=(64,), alpha=0.05, max_iter=1000, random_state=0)
    network.fit(train, train_labels)
    tensors = {
        "images": held_out.astype(np.float16),  # Sixteenths are exact in f16.
        "labels": held_out_labels.astype(np.int64),
        "hidden.weight": network.coefs_[0].astype(np.float32),
        "hidden.bias": network.intercepts_[0].astype(np.float32),
        "output.weight": network.coefs_[1].astype(np.float32),
        "output.bias": network.intercepts_[1].astype(np.float32),
    }
    save_file({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}, path)
    print(f"{(network.predict(held_out) == held_out_labels).sum()} of {len(held_out)} held-out images are right")


if __name__ == "__main__":
    main(sys.argv[1])
