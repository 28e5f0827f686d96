"""Detecting whether evaluation data overlaps the training data."""

import hashlib
import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from uneven.core.types import Array
from uneven.data.labels import convert_to_strings, is_missing
from uneven.data.ragged import compute_offsets
from uneven.data.schema import normalize_channel_name
from uneven.data.series import SeriesSet

# One name in 16 passes a filter of names by chance, so that trying ids cannot list the members.
# Contents cannot be enumerated, and pass by chance once in a million.
NAME_HASH_COUNT, CONTENT_HASH_COUNT = 4, 20
MIN_HASHED_VALUES = 4  # in a series. Fewer could be enumerated.
MIN_KEY_COUNT = 16
OVERLAP_P_VALUE = 0.005


class Overlap(NamedTuple):
    series_count: int
    group_count: int


@dataclass(frozen=True)
class TrainingIds:
    """The exact ids and groups, for a model that holds its training series anyway."""

    ids: Array
    groups: Array

    @property
    def series_count(self) -> int:
        return len(self.ids)

    def count_overlap(self, data: SeriesSet) -> Overlap:
        return Overlap(
            len(np.intersect1d(_get_ids(data), convert_to_strings(self.ids))),
            len(np.intersect1d(_get_groups(data), self.groups)),
        )


@dataclass(frozen=True)
class BloomFilter:
    bits: Array  # packed, and about half of them set
    hash_count: int

    @classmethod
    def from_keys(cls, keys: Array, hash_count: int) -> BloomFilter:
        keys = np.unique(keys)
        # Random keys keep the false positive rate of a small filter as high as that of any other.
        rng = np.random.default_rng(int(keys.sum()))
        padding = rng.integers(2**63, size=max(0, MIN_KEY_COUNT - len(keys)), dtype=np.uint64)
        keys = np.append(keys, padding)
        bits = np.zeros(8 * math.ceil(len(keys) * hash_count / math.log(2) / 8), bool)
        for seed in range(hash_count):
            bits[_mix_bits(keys, seed) % len(bits)] = True
        return cls(np.packbits(bits), hash_count)

    def find_members(self, keys: Array) -> Array:
        """Return whether each key passes, as every member does."""
        bits = np.unpackbits(self.bits).astype(bool)
        return np.all(
            [bits[_mix_bits(keys, seed) % len(bits)] for seed in range(self.hash_count)], 0
        )

    def estimate_member_count(self, keys: Array) -> int:
        """Estimate how many distinct `keys` are members; 0 if chance can explain the hits."""
        keys = np.unique(keys)
        hit_count = int(self.find_members(keys).sum())
        chance = float(np.unpackbits(self.bits).mean() ** self.hash_count)
        if not hit_count or bdtrc(hit_count - 1, len(keys), chance) > OVERLAP_P_VALUE:
            return 0
        return round((hit_count - chance * len(keys)) / (1 - chance))


@dataclass(frozen=True)
class TrainingDigest:
    """Bloom filters of the training series' measurements, ids and groups."""

    series_count: int
    contents: BloomFilter
    ids: BloomFilter
    groups: BloomFilter

    @classmethod
    def fit(cls, data: SeriesSet) -> TrainingDigest:
        contents = _hash_contents(data)[data.counts >= MIN_HASHED_VALUES]
        return cls(
            len(data),
            BloomFilter.from_keys(contents, CONTENT_HASH_COUNT),
            BloomFilter.from_keys(_hash_names(_get_ids(data)), NAME_HASH_COUNT),
            BloomFilter.from_keys(_hash_names(_get_groups(data)), NAME_HASH_COUNT),
        )

    def count_overlap(self, data: SeriesSet) -> Overlap:
        """Count the series with the same measurements, and estimate the others from their names."""
        if not data.has_ids:
            return Overlap(0, self.groups.estimate_member_count(_hash_names(_get_groups(data))))
        ids = _hash_names(_get_ids(data))
        is_seen = self.contents.find_members(_hash_contents(data))
        groups, seen_groups = (_hash_names(_get_groups(part)) for part in (data, data[is_seen]))
        seen_groups = np.unique(seen_groups[self.groups.find_members(seen_groups)])
        return Overlap(
            len(np.unique(ids[is_seen])) + self.ids.estimate_member_count(ids[~is_seen]),
            len(seen_groups) + self.groups.estimate_member_count(np.setdiff1d(groups, seen_groups)),
        )


def _get_ids(data: SeriesSet) -> Array:
    return convert_to_strings(data.ids) if data.has_ids else np.empty(0, str)


def _get_groups(data: SeriesSet) -> Array:
    groups = np.empty(0, str) if data.groups is None else data.groups
    return convert_to_strings(groups[~is_missing(groups)])


def _hash_names(names: Array) -> Array:
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names.tolist())
    return np.frombuffer(b"".join(digests), "<u8")


def _hash_contents(data: SeriesSet) -> Array:
    """Hash each series' (channel, value) pairs, in any order of channels and any time unit."""
    if not data.has_ids:
        return np.zeros(len(data), np.uint64)
    salts = np.array(
        [zlib.crc32(normalize_channel_name(name).encode()) for name in data.channels], np.uint64
    )
    pairs = _mix_bits(data.values.view(np.uint64) + salts[data.value_channels], 0)
    totals = np.cumulative_sum(pairs, include_initial=True)
    return np.diff(totals[compute_offsets(data.counts)])


def _mix_bits(keys: Array, seed: int) -> Array:
    """Apply SplitMix64's output function to uint64 `keys`."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15 * (seed + 1) % 2**64)
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    mixed: Array = keys ^ (keys >> 31)
    return mixed
