"""Predict an outcome in intensive care, and list each new patient's nearest training cases."""

import polars as pl

import uneven

# With PhysioNet 2012: uneven.read("set-a.tar.gz", label_table="Outcomes-a.txt")
train_table = (
    uneven.synthetic_ward(100).with_columns(died=pl.col("outcome") == "shock").drop("outcome")
)
train_data = uneven.read(train_table, label="died", time_unit="h", horizon="36h")
model = uneven.Classifier(with_neighbors=True).fit(train_data, train_data.labels)

new_data = uneven.read(uneven.synthetic_ward(5, seed=1).drop("outcome"), like=model)
risks = model.predict_proba(new_data)[:, 1]
_, neighbor_indices = model.kneighbors(new_data, 3)
for patient, risk, indices in zip(new_data.ids, risks, neighbor_indices, strict=True):
    print(f"Patient {patient} has a risk of {risk:.0%}.")
    print(f"  Nearest neighbors: {train_data.ids[indices]}; died: {train_data.labels[indices]}")

print("Explanation of the distance from the first patient to its nearest neighbor:")
print(model.explain(new_data[0], train_data[neighbor_indices[0, 0]]).head(3))
