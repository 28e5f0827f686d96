"""The inputs of the saved-model fixtures, and the outputs that each fixture is checked on."""

from pathlib import Path

import numpy as np

import uneven

INPUT_DIRECTORY = Path(__file__).parent / "format-1"


def read_input(name, saved):
    """Read the input that the fixture `name` takes, by the prefix of its name."""
    kind = name.partition("-")[0]
    if kind in ("table", "images"):
        return uneven.SeriesSet.from_arrays(np.load(INPUT_DIRECTORY / f"{kind}.npy"), layout=kind)
    if kind == "command":
        return uneven.read(INPUT_DIRECTORY / "ward.csv", like=saved)
    return uneven.read(INPUT_DIRECTORY / "new.csv")


def compute_outputs(path):
    """Call every method of the fixture at `path` that returns numbers, and key them by method."""
    name, saved = path.stem, uneven.load(path)
    data = read_input(name, saved)
    if name.startswith("distance"):
        return {"pairwise": uneven.pairwise(data, distance=saved)}
    if isinstance(saved, uneven.Index):
        distances, ids = saved.search(data, 3, exact=False, shortlist=10)
        return {"search": distances, "ids": ids}
    outputs = {}
    if hasattr(saved, "classes_"):
        outputs["predict_proba"] = saved.predict_proba(data)
    if hasattr(saved, "predict_interval"):
        outputs["predict"] = saved.predict(data)
        outputs["predict_interval"] = saved.predict_interval(data, level=0.8)
    if hasattr(saved, "predict_incidence"):
        outputs["predict"] = saved.predict(data)
        outputs["predict_incidence"] = saved.predict_incidence(data, ["+20", "+40"], landmark=10)
    if hasattr(saved, "kneighbors"):
        outputs["kneighbors"], indices = saved.kneighbors(data, 3)
        outputs["ids"] = saved.ids_[indices]
    if hasattr(saved, "impute"):
        imputation = saved.impute(data[:2], at=[10.01] if data.domain == "time" else None)
        columns = imputation.to_frame().select("value", "lower", "upper")
        outputs["impute"] = columns.to_numpy()[:24]
    if hasattr(saved, "forecast"):
        frame = saved.forecast(data[:2], ahead=[1, 9]).to_frame(draws=1)
        outputs["forecast"] = frame.select("value", "lower", "upper", "draw_0").to_numpy()
    return outputs
