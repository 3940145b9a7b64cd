"""The exceptions and the warning that are addressed to users."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Invalid data or options. The message names the file, the location and the remedy."""


class ClusterError(InputError):
    """The Dask cluster is unreachable, was lost, or has no worker that can run the search."""


class StorageError(InputError):
    """The run directory cannot be written, for example because the disk is full."""


class SearchFailedError(InputError):
    """Every candidate failed, so the search has no result."""


class NotFittedError(InputError, AttributeError):
    """The estimator has no model. It is an AttributeError so that `hasattr` returns False."""


class DataWarning(UserWarning):
    """The result is valid, but a property of the data may make it unreliable."""


def find_closest_match(word: str, valid_words: Iterable[str]) -> str:
    """Return the item of `valid_words` that is most similar to `word`, ignoring case."""
    originals = {valid_word.casefold(): valid_word for valid_word in valid_words}
    return originals[difflib.get_close_matches(word.casefold(), originals, n=1, cutoff=0)[0]]
