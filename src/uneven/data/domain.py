"""Domains: time, or the fixed shape of a table row or an image, which is stored as one step."""

from itertools import product

import numpy as np

from uneven.core.exceptions import InputError

Domain = str | tuple[int, ...]  # "time", or a finite shape

DOMAIN_KINDS: tuple[str, ...] = ("time", "table", "images")
MAX_IMAGE_VALUES = 256 * 256 * 3


def make_pixel_channel_names(shape: tuple[int, ...]) -> tuple[str, ...]:
    """Return a name for each entry of an image: "row,column" or "row,column,color"."""
    check_image_size(shape)
    return tuple(map(",".join, product(*(map(str, range(side)) for side in shape))))


def check_image_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape) > MAX_IMAGE_VALUES:
        raise InputError(
            f"The input has {describe_domain(shape)}; the limit is {MAX_IMAGE_VALUES:,} values "
            "per image. Downscale them with `size=`."
        )


def get_domain_kind(domain: Domain) -> str:
    return DOMAIN_KINDS[0 if isinstance(domain, str) else min(2, len(domain))]


def is_table(domain: Domain) -> bool:
    return get_domain_kind(domain) == "table"


def is_image(domain: Domain) -> bool:
    return get_domain_kind(domain) == "images"


def describe_domain(domain: Domain) -> str:
    if isinstance(domain, str):
        return "time series"
    return "rows of a table" if len(domain) == 1 else f"images of {' × '.join(map(str, domain))}"
