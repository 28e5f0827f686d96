"""Impute a logger's UTF-16 export, which has semicolons, decimal commas and day-first dates."""

from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import uneven

rng, start = np.random.default_rng(0), datetime(2024, 3, 20)
lines = ["Greenhouse 2, exported by the logger", "Timestamp;Temperature;Humidity"]
for minute in np.sort(rng.choice(4 * 24 * 60, 400, replace=False)).tolist():
    daily_cycle = np.sin(2 * np.pi * minute / (24 * 60))
    values = rng.normal([18 + 6 * daily_cycle, 70 - 15 * daily_cycle], 0.3)
    cells = ["NA" if rng.random() < 0.3 else f"{value:.1f}".replace(".", ",") for value in values]
    lines.append(";".join([f"{start + timedelta(minutes=minute):%d.%m.%Y %H:%M}", *cells]))

with TemporaryDirectory() as directory:
    (export_path := Path(directory, "greenhouse.csv")).write_text("\n".join(lines), "utf-16")
    data = uneven.read(export_path)

hourly = uneven.Imputer().fit(data).impute(data, every="1h").to_frame()
print(hourly.select("timestamp", "channel", "value", "lower", "upper"))
