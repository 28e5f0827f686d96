"""Synthetic inputs of shapes not used in tuning, with their CSV files and fitted models."""

from functools import cached_property
from pathlib import Path

import numpy as np

import uneven

# Maps each name to (series lengths, channel count, missing rate).
SHAPES = {
    "tiny": ([20] * 12, 3, 0.3),
    "usual": ([50] * 200, 4, 0.3),
    "ten times": ([50] * 2_000, 4, 0.3),
    "1 channel": ([50] * 200, 1, 0),
    "500 channels": ([20] * 40, 500, 0),
    "length 5": ([5] * 200, 4, 0),
    "length 20,000": ([20_000] * 6, 1, 0),
    "uneven lengths": (np.geomspace(5, 2_000, 60).astype(int), 4, 0),
    "99% missing": ([300] * 100, 50, 0.99),
}


class Workspace:
    """The series of one shape. Its files and models are cached in `directory`."""

    def __init__(self, shape, directory):
        self.shape, self.directory, self.model_cache = shape, Path(directory, shape), {}
        self.directory.mkdir(exist_ok=True)

    @cached_property
    def arrays(self):
        """Complete random walks, with negative drift in class 0 and positive drift in class 1."""
        (lengths, channel_count, _), rng = SHAPES[self.shape], np.random.default_rng(0)
        return [
            rng.normal((index % 2 - 0.5) / length**0.5, 1, (length, channel_count)).cumsum(0)
            / length**0.5
            for index, length in enumerate(lengths)
        ]

    @cached_property
    def data(self):
        labels = np.arange(len(self.arrays)) % 2
        times = [np.arange(len(array)) for array in self.arrays]
        complete = uneven.SeriesSet.from_arrays(self.arrays, times, labels=labels)
        return uneven.hide(complete, SHAPES[self.shape][2])

    @property
    def csv(self):
        if not (path := self.directory / "series.csv").exists():
            table = self.data.to_frame()
            table.with_columns(label=table["id"] % 2).write_csv(path)
        return path

    def ensure_model_file(self, name):
        """Return the path of model `name`, fitting it (at most one epoch) if the file is absent."""
        if not (path := self.directory / f"{name}.uneven").exists():
            model, data = getattr(uneven, name)(), uneven.read(self.csv, label="label")
            model.set_params(**{"max_epochs": 1} if "max_epochs" in model.get_params() else {})
            model.fit(data, data.labels).save(path)
        return path

    def load_model(self, name):
        if name not in self.model_cache:
            self.model_cache[name] = uneven.load(self.ensure_model_file(name))
        return self.model_cache[name]

    def run_job(self, job):
        """Run `job`, which is a Python expression or an `uneven` command line."""
        if job.startswith("uneven "):
            from uneven.cli.app import app

            placeholders = {"CSV": self.csv, "OUT": self.directory / "out"}
            arguments = [
                self.ensure_model_file(token[1:])
                if token[0] == "@"
                else placeholders.get(token, token)
                for token in job.split()[1:]
            ]
            return app(list(map(str, arguments)), standalone_mode=False)
        return eval(job, {}, self)

    def __getitem__(self, name):
        """Resolve the variable `name` in a job expression."""
        if name == "out":
            return self.directory / "out.html"
        if name == "fitted":
            return self.load_model
        if name == "saved":
            return self.ensure_model_file
        if name == "y":
            return self.data.labels
        if name == "matrix":
            return uneven.pairwise(self.data[:200])
        if name in ("data", "arrays", "csv"):
            return getattr(self, name)
        return getattr(uneven, name) if name in dir(uneven) else {}[name]
