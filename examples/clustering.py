"""Cluster series with scikit-learn, on a matrix of distances and on embeddings."""

from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import uneven

data = uneven.read(uneven.synthetic_ward(150), label="outcome")  # Labels are for scoring only.

# This distance does not scale its input, so channels with larger values have more weight.
distance_matrix = uneven.pairwise(data, distance=uneven.ExpectedAlignment())
agglomerative = AgglomerativeClustering(3, metric="precomputed", linkage="complete")
distance_clusters = agglomerative.fit_predict(distance_matrix)

pipeline = make_pipeline(uneven.PVAE(n_latents=6, max_epochs=20), KMeans(3, random_state=0))
embedding_clusters = pipeline.fit_predict(data)

scores = {
    "distances": adjusted_rand_score(data.labels, distance_clusters),
    "embeddings": adjusted_rand_score(data.labels, embedding_clusters),
}
for name, score in scores.items():
    print(f"Adjusted Rand index on {name}: {score:.2f}")
