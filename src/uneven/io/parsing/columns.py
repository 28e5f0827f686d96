"""Match column names, ignoring case, spacing and punctuation."""

import re
from collections import Counter
from collections.abc import Sequence

from uneven.core.exceptions import InputError, format_items
from uneven.io.keywords import WILDCARD, Names
from uneven.io.options import ReadOptions

_SUBJECT_NAME_PATTERN = "subject|patient|participant|person|user|animal|pat|pt"
ROLE_NAME_PATTERNS = {
    "id": rf"(unique|hadm)?id|pid|({_SUBJECT_NAME_PATTERN}|series|record|recording|case|stay"
    r"|icustay|admission|encounter|instance|object|star|device|entity|trial|session|machine)"
    r"(id|no|number)?",
    # Used only if no column matches "id".
    "fallback id": r"(station|engine|turbine|vehicle|u?subj|mrn)(id|no|number)?",
    "time": r"t|ds|time|timestamp|datetime|date|charttime|m?jd"
    r"|(time|elapsed)?(seconds?|minutes?|hours?|days?|weeks?)|time(ms|s|min|h|d)|elapsed|step",
    "channel": r"(channel|variable|parameter|feature|measurement|metric|signal|sensor|item|band"
    r"|code|test|analyte|vital)(name|id|type)?|name",
    "episode": r"(hadm|(icu)?stay|admission|encounter|visit|episode|session|trial)(id|no|number)?",
    "visit": r"(visit|occasion|timepoint|wave|(redcap)?event)(name|code|id|no|num|number)?",
    "band": r"passband|band|filter|fid",
    "kind": r"kind|type|quantity|measure|modality|lab|key|attribute|tag|pollutant|species|field",
    "value": r"value|val|valuenum|numericvalue|reading|result",
    "unit": r"units?|(value)?uom",
    "group": rf"({_SUBJECT_NAME_PATTERN})(id|no|number)?",
}


def normalize_name(name: str) -> str:
    """Return `name` in lower case and without punctuation, except between digits: 250.1 ≠ 25.01."""
    spaced = re.sub(r"(?<=\d)[\s_.()\[\]-]+(?=\d)", "\0", str(name).casefold())
    return re.sub(r"[\s_.()\[\]-]+", "", spaced).replace("\0", ".")


def find_columns_by_role(role: str, columns: Sequence[str]) -> list[str]:
    """Return the columns whose names match `ROLE_NAME_PATTERNS[role]`."""
    return [
        column
        for column in columns
        if re.fullmatch(ROLE_NAME_PATTERNS[role], normalize_name(column))
    ]


def match_column(name: str, columns: Sequence[str]) -> str | None:
    if name in columns:
        return name
    matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else None


def build_case_rename_maps(headers: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """Return, per header, a map from names to their first spelling in `headers`, ignoring case."""
    first_spellings = {name.casefold(): name for names in headers[::-1] for name in names}
    return [
        {
            name: spelling
            for name in names
            if (spelling := first_spellings[name.casefold()]) not in names
        }
        for names in headers
    ]


def find_case_collisions(names: Sequence[str]) -> list[str]:
    counts = Counter(name.casefold() for name in names)
    return [name for name in names if counts[name.casefold()] > 1]


def _match_name(name: str, columns: Sequence[str], kind: str) -> str | None:
    """Call `match_column`, but require an exact match if `kind` is "code"."""
    return None if kind == "code" and name not in columns else match_column(name, columns)


def resolve_column(keyword: str, name: str, columns: Sequence[str], kind: str = "column") -> str:
    if (column := _match_name(name, columns, kind)) is None:
        qualifier = " without another role" if keyword == "channels" and kind == "column" else ""
        raise InputError(
            f"found no {kind} {name!r}{qualifier}. Set `{keyword}=` to one of "
            f"{format_items(columns, 20)}."
        )
    return column


def resolve_option_columns(
    options: ReadOptions, keyword: str, columns: Sequence[str], kind: str = "column"
) -> Names:
    """Return the columns that the option `keyword` names. Optional names may be absent."""
    requested = getattr(options, keyword) or ()
    requested = (requested,) if isinstance(requested, str) else requested
    if WILDCARD in requested and keyword in ("channels", "events"):
        return tuple(columns)
    if options.is_optional(keyword):
        requested = [name for name in requested if _match_name(name, columns, kind) is not None]
    return tuple(dict.fromkeys(resolve_column(keyword, name, columns, kind) for name in requested))


def infer_role_column(role: str, columns: Sequence[str], no_match_hint: str = "") -> str:
    """Return the only column whose name matches `role`, or raise `InputError`."""
    candidates = find_columns_by_role(role, columns)
    if role == "id":
        candidates = candidates or find_columns_by_role("fallback id", columns)
    if len(candidates) != 1:
        problem = "several columns could be" if candidates else "cannot infer"
        raise InputError(
            f"{problem} the {role} column. "
            f"Set `{role}=` to one of {format_items(candidates or columns, 20)}."
            + ("" if candidates else no_match_hint)
        )
    return candidates[0]
