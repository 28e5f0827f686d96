"""Synthetic hospital stays, for the demo and the tests."""

import numpy as np
import polars as pl

# Per channel: (mean, standard deviation between patients, mean observations per stay).
_CHANNEL_PARAMETERS = {
    "heart_rate": (80, 8, 30),
    "pressure": (85, 7, 24),
    "temperature": (37, 0.3, 10),
    "lactate": (2.5, 0.4, 4),
}
# Per outcome: each channel's shift after the onset, in standard deviations.
_OUTCOME_EFFECTS = {
    "stable": (0, 0, 0, 0),
    "fever": (1.5, 0, 3, 0),
    "shock": (2, -2.5, 0, 2.5),
}


def synthetic_ward(n_patients: int, seed: int = 0, with_onset: bool = False) -> pl.DataFrame:
    """Generate a long table of synthetic 48-hour hospital stays.

    Each channel is observed at its own random times and may be absent. The classes overlap.

    Parameters
    ----------
    n_patients : int
        The number of stays.
    seed : int, default=0
        The random seed. Patient ids start at `seed * n_patients + 1`.
    with_onset : bool, default=False
        Add the column onset: the hour at which the outcome begins, or 48 if it is "stable".

    Returns
    -------
    polars.DataFrame of shape (n_observations, 5) or (n_observations, 6)
        The columns are patient, hour, channel, value and outcome.

    Examples
    --------
    >>> uneven.synthetic_ward(100).columns
    ['patient', 'hour', 'channel', 'value', 'outcome']
    """
    rng = np.random.default_rng(seed)
    outcomes = rng.integers(len(_OUTCOME_EFFECTS), size=n_patients)
    onsets = rng.uniform(8, 32, n_patients)
    effects = np.array(list(_OUTCOME_EFFECTS.values()))[outcomes]
    tables = []
    for channel_index, (name, (mean, std, rate)) in enumerate(_CHANNEL_PARAMETERS.items()):
        patients = np.repeat(np.arange(n_patients), rng.poisson(rate, n_patients))
        hours = rng.uniform(0, 48, len(patients))
        shift = effects[patients, channel_index] / (1 + np.exp((onsets[patients] - hours) / 2))
        noise = rng.normal(size=n_patients)[patients] + rng.normal(0, 0.5, len(patients))
        values = mean + std * (shift + noise)
        tables.append(
            pl.DataFrame(
                {
                    "patient": seed * n_patients + patients + 1,
                    "hour": hours.round(3),
                    "channel": name,
                    "value": values.round(2),
                    "outcome": np.array(list(_OUTCOME_EFFECTS))[outcomes[patients]],
                    "onset": np.where(outcomes, onsets, 48).round(3)[patients],
                }
            )
        )
    table = pl.concat(tables).unique(["patient", "hour", "channel"], keep="first")
    table = table if with_onset else table.drop("onset")
    return table.sort("patient", "hour", "channel")
