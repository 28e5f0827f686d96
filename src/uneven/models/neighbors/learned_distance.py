"""The distance that `MetricLearner` learns: an alignment of encoded series."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import nn

from uneven.core.exceptions import InputError, check_choice
from uneven.core.parallel import resolve_thread_count
from uneven.core.progress import track_progress
from uneven.core.types import Array, Labels
from uneven.data.arrays import build_series_from_rows, make_default_channel_names
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet, concatenate_series_sets
from uneven.distances.base import Distance, SeriesRepresentation
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.expected_alignment.vectors import allocate_vectors, compute_frame_vectors
from uneven.models.neighbors.convolution_scores import ConvolutionRidgeScores
from uneven.models.neighbors.scaled_distance import ScaledDistance
from uneven.nn.batch import Batch
from uneven.nn.networks.frame_encoders import ENCODERS, PerFrame, ShapeNetwork
from uneven.nn.training.parallel import map_single_threaded
from uneven.nn.training.trainer import use_torch_seed
from uneven.nn.training.weights import convert_to_arrays, load_weights
from uneven.preprocessing.static_features import StaticFeatureEncoder

ENCODED_FRAMES_PER_CHUNK = 10_000
OUTPUT_FIT_SAMPLE_SIZE = 512


def create_default_distance(data: SeriesSet) -> ExpectedAlignment:
    min_path_length = int(np.sqrt(np.median(data.lengths)))
    return ExpectedAlignment((min_path_length, min_path_length * 3 // 2), cost="squared")


class LearnedDistance(ScaledDistance):
    """`distance` between the frames that `encoder` computes from scaled series.

    `fit` leaves the encoder untrained. `MetricLearner` trains it, then calls `fit_output_distance`.
    """

    convolution_scores_: ConvolutionRidgeScores | None = None

    def __init__(self, distance: Distance | str, encoder: nn.Module | str) -> None:
        super().__init__(distance)
        self.encoder = encoder

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        super()._fit_parameters(data, y)
        self.input_distance_ = self.inner_  # It interpolates and validates the encoder's input.
        self.static_encoder_ = StaticFeatureEncoder.fit(data)
        self.encoder_ = self._build_encoder()

    def _build_encoder(self) -> nn.Module:
        if isinstance(self.encoder, nn.Module):
            return copy.deepcopy(self.encoder)
        check_choice("encoder", self.encoder, ENCODERS)
        input_sizes = len(self.input_distance_.schema_.channels), self.static_encoder_.feature_count
        if self.convolution_scores_:
            return ShapeNetwork(*input_sizes, self.convolution_scores_.n_features)
        encoder: nn.Module = ENCODERS[self.encoder](*input_sizes)
        return encoder

    def _validate_scaled_input(self, data: SeriesSet) -> SeriesSet:
        self.static_encoder_.warn_unknown_features(data)
        return self.input_distance_.validate_input(data)

    def build_training_batch(
        self, data: SeriesSet, classes: Array, seed: int, n_jobs: int | None
    ) -> Batch:
        """Build the batch. For "shapes", fit convolution scores and append them as static input."""
        if self.encoder != "shapes":
            return self._build_batch(data)
        self.convolution_scores_, out_of_fold_scores = ConvolutionRidgeScores.fit(
            data, classes, seed, n_jobs
        )
        self.encoder_ = self._build_encoder()
        return self._build_batch(data, out_of_fold_scores)

    def _build_batch(self, data: SeriesSet, *extra_static: Array) -> Batch:
        static = np.hstack([self.static_encoder_.transform(data), *extra_static])
        return Batch.from_series_set(data, self.input_distance_.interpolator_, static)

    def fit_output_distance(self, data: SeriesSet) -> None:
        """Fit the distance to the encoder's output, keeping the training clock and paths."""
        self.encoder_.cpu().eval()
        encoded = self.encode_series(data[:: -(-len(data) // OUTPUT_FIT_SAMPLE_SIZE)])
        self.inner_ = self.input_distance_.copy_with_channels(encoded)
        if not isinstance(self.inner_, ExpectedAlignment):
            self.embedding_distance_ = (
                create_default_distance(encoded).set_params(clock="index").fit(encoded)
            )

    @property
    def embedding_alignment(self) -> ExpectedAlignment:
        """The alignment whose Legendre vectors embed the encoded series."""
        return (
            self.inner_ if isinstance(self.inner_, ExpectedAlignment) else self.embedding_distance_
        )

    @property
    def static_feature_names(self) -> list[str]:
        return [*self.static_encoder_.scalings, *self.static_encoder_.categories]

    def compute_frame_edges(self, series: SeriesSet) -> Array:
        return self.inner_.compute_frame_edges(self.encode_series(series))

    def encode_series(self, data: SeriesSet, n_jobs: int | None = 1) -> SeriesSet:
        return build_series_from_rows(
            rows := self._encode_frames(data, n_jobs).astype(float),
            ids=data.ids,
            channels=make_default_channel_names(rows.shape[1]),
            step_offsets=data.step_offsets,
            times=data.times,
        )

    def _encode_frames(self, data: SeriesSet, n_jobs: int | None) -> Array:
        batch = self._build_batch(
            data,
            *(
                [self.convolution_scores_.transform(data, n_jobs)]
                if self.convolution_scores_
                else []
            ),
        )
        # A custom encoder's output may depend on padding or the batch, so encode series singly.
        is_batch_invariant = isinstance(self.encoder_, (PerFrame, *ENCODERS.values()))
        batches = [batch] if is_batch_invariant else map(batch.take, np.arange(len(data))[:, None])
        with torch.no_grad():
            rows = torch.cat(
                [sub_batch.apply_encoder(self.encoder_) for sub_batch in batches]
            ).numpy()
        if not np.isfinite(rows).all():
            raise InputError(
                f"`encoder=` {type(self.encoder_).__name__} returned NaN or infinity; "
                "expected finite values."
            )
        return rows

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        if self.inner_.is_embedded:
            return self.compute_embeddings(data, dtype, n_jobs)
        chunks = split_into_chunks(data.lengths, ENCODED_FRAMES_PER_CHUNK)
        encoded = concatenate_series_sets(
            [self.encode_series(data[chunk], n_jobs) for chunk in chunks]
        )
        return self.inner_.compute_representation(encoded, dtype, n_jobs)

    def compute_embeddings(self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None) -> Array:
        interpolator, sqrt_eigenvalues = (
            self.embedding_alignment.interpolator_,
            self.embedding_alignment.get_spectrum(dtype).sqrt_eigenvalues,
        )
        # The encoder is no more precise than float32.
        vectors = allocate_vectors(
            len(data), len(interpolator.centers) * len(sqrt_eigenvalues), dtype
        )
        chunks = split_into_chunks(data.lengths, ENCODED_FRAMES_PER_CHUNK)
        # A custom encoder may not be thread-safe, so only built-in encoders run in parallel.
        is_parallel = (
            isinstance(self.encoder, str) and len(chunks) >= resolve_thread_count(n_jobs) > 1
        )

        def encode_chunk(chunk: slice) -> int:
            chunk_data = data[chunk]
            rows = (
                self._encode_frames(chunk_data, 1 if is_parallel else n_jobs) - interpolator.centers
            )
            vectors[chunk] = compute_frame_vectors(
                interpolator.make_step_frames(rows, chunk_data), sqrt_eigenvalues
            )
            return len(chunk_data)

        with track_progress("Encoding", len(data)) as advance:
            for series_count in (
                map_single_threaded(encode_chunk, chunks, n_jobs)
                if is_parallel
                else map(encode_chunk, chunks)
            ):
                advance(series_count)
        return vectors

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        return self.inner_._compute_alignment(self.encode_series(x), self.encode_series(y))

    def _get_fitted_state(self) -> dict[str, Any]:
        return {
            **super()._get_fitted_state(),
            "encoder_": convert_to_arrays(self.encoder_.state_dict()),
        }

    def _set_fitted_state(self, learned: dict[str, Any]) -> None:
        super()._set_fitted_state(learned)
        with use_torch_seed(0):
            self.encoder_ = self._build_encoder().cpu().eval()
        load_weights(self.encoder_, learned["encoder_"], "encoder")
