"""Batch inference with Ray Data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import ModelError
from ._model import Model
from ._ports import Port


def takes_batches(port: Port) -> bool:
    return not port.shape or not isinstance(port.shape[0], int)


class Predictor:
    """For Dataset.map_batches(). Each input comes from the column of its name, and each output becomes a column.

    A model whose first axis is free gets a whole batch at once; any other is called for each row. Rows are
    independent: every call starts from the initial states.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.is_batched = all(map(takes_batches, model.inputs + model.outputs)) and not model.states

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        ports = [port for port in self.model.inputs if port.name in batch or not port.is_optional]
        if missing := [port.name for port in ports if port.name not in batch]:
            raise ModelError(f"there is no column for the input '{missing[0]}'; there are {', '.join(batch)}")
        if self.is_batched:
            return {**batch, **self.model.run({port.name: batch[port.name] for port in ports})}
        rows = [self._run_row(ports, row) for row in zip(*(batch[port.name] for port in ports), strict=True)]
        return {**batch, **{port.name: [row[port.name] for row in rows] for port in self.model.outputs}}

    def _run_row(self, ports: list[Port], row: tuple[Any, ...]) -> dict[str, Any]:
        """A row may leave out a batch axis of size 1, and then its results do too."""
        lacks_axis = [np.ndim(value) + 1 == len(port.shape or ()) for port, value in zip(ports, row, strict=True)]
        inputs = {
            port.name: np.expand_dims(value, 0) if lacks else value
            for port, value, lacks in zip(ports, row, lacks_axis, strict=True)
        }
        self.model.reset()
        results = self.model.run(inputs)
        return {
            name: array[0] if any(lacks_axis) and np.shape(array)[:1] == (1,) else array
            for name, array in results.items()
        }


def predict(dataset: Any, model: Model, *, workers: int = 1, **options: Any) -> Any:
    """The dataset with the model's outputs as further columns. The options go to map_batches()."""
    from ray.data import ActorPoolStrategy  # Ray is an optional extra

    return dataset.map_batches(
        Predictor, fn_constructor_args=(model,), compute=ActorPoolStrategy(size=workers), **options
    )
