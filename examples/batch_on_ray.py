"""Classify many pictures with Ray Data: batch_on_ray.py MODEL PICTURES.npy"""

import sys

import nnferry.ray
import numpy as np
import ray


def main(model_path: str, pictures_path: str) -> None:
    ray.init(num_cpus=2, include_dashboard=False)  # to join a cluster, give its address instead
    model = nnferry.load(model_path)
    pictures = np.load(pictures_path)
    dataset = ray.data.from_items([{"number": i, model.inputs[0].name: picture} for i, picture in enumerate(pictures)])
    rows = nnferry.ray.predict(dataset, model, batch_size=16).take_all()
    for row in sorted(rows, key=lambda row: row["number"]):
        print("picture", row["number"], "is class", row[model.outputs[0].name].argmax())
    ray.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
