"""Forecast with statsforecast, in its own environment. Input and output are JSON."""

import json
import sys
import time

import numpy as np
from statsforecast.models import MSTL, SeasonalNaive

histories, horizon = json.load(sys.stdin)
results = []
for history in map(np.array, histories):
    start_time = time.perf_counter()
    peers = MSTL([24, 168]), SeasonalNaive(24), SeasonalNaive(168)
    forecasts = [peer.forecast(history, horizon)["mean"].tolist() for peer in peers]
    results.append((forecasts, time.perf_counter() - start_time))
json.dump(results, sys.stdout)
