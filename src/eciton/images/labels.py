"""Converts labels to classes and class indices."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eciton.errors import InputError
from eciton.images.splits import IndexArray

type Label = str | int | bool | float


def normalize_class_key(label: Label) -> str:
    """Return the key by which classes match: 1, 1.0 and a directory named 1 have the same key."""
    if not isinstance(label, str) and label == int(label):
        return str(int(label))
    return unicodedata.normalize("NFC", str(label))


def read_labels(
    labels: Any, source_name: str, class_names: NDArray[Any] | None = None
) -> tuple[tuple[Label, ...], IndexArray]:
    """Return the classes and each label's class index. Numeric labels may index `class_names`."""
    unique, inverse = np.unique(_to_label_vector(labels, source_name), return_inverse=True)
    unique_labels = [_normalize_label(label) for label in unique.tolist()]
    if class_names is None:
        classes = sorted(set(unique_labels))
    else:
        classes = [_normalize_label(name) for name in class_names.ravel().tolist()]
        if len(set(classes)) < len(classes):
            raise InputError(f"{source_name}: 'classes' repeats a name. Use unique names.")
    index_by_label = {label: index for index, label in enumerate(classes)}
    is_numeric = unique.dtype.kind in "biuf"
    if class_names is not None and is_numeric and _are_class_indices(unique_labels, classes):
        index_by_label = {index: index for index in range(len(classes))}
    for label in unique_labels:
        if label not in index_by_label:
            raise InputError(
                f"{source_name}: the label {label!r} is not among the {len(classes)} in 'classes'. "
                "Number the labels from 0, in the order of 'classes'."
            )
    class_indices = np.array([index_by_label[label] for label in unique_labels], np.int64)
    return tuple(classes), class_indices[inverse]


def _are_class_indices(unique_labels: list[Any], classes: list[Any]) -> bool:
    """Whether numeric labels are zero-based indices into `classes`, instead of its entries."""
    return set(unique_labels) <= set(range(len(classes))) or not set(unique_labels) <= set(classes)


def _normalize_label(label: Any) -> Any:
    label = label.decode(errors="replace") if isinstance(label, bytes) else label
    return normalize_class_key(label) if isinstance(label, str) else label


def _to_label_vector(labels: Any, source_name: str) -> NDArray[Any]:
    if isinstance(labels, list | tuple):  # may contain tensors, from a PyTorch dataset
        labels = [label.tolist() if hasattr(label, "tolist") else label for label in labels]
    # Use dtype object, since NumPy would turn a NaN among strings into the text "nan".
    values = np.asarray(labels, dtype=object if isinstance(labels, list) else None)
    if values.dtype.hasobject:
        is_valid = [
            isinstance(value, str | bytes | int | float | np.number | np.bool_) and value == value
            for value in values.flat
        ]
        _require_valid_labels(np.reshape(is_valid, values.shape), source_name)
        values = np.array(values.tolist())
    if values.dtype.kind == "f":
        _require_valid_labels(np.isfinite(values), source_name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and _is_one_hot(values):
        values = values.argmax(axis=1)
    if values.ndim != 1 or values.dtype.kind not in "biufSU":
        raise InputError(
            f"{source_name}: the labels are {values.dtype.name} of shape {values.shape}. "
            "Pass one number or name for each image, or one-hot rows with a single 1."
        )
    return values


def _is_one_hot(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biuf" and bool(
        ((values == 1).sum(axis=1) == 1).all() and np.count_nonzero(values) == len(values)
    )


def _require_valid_labels(is_valid: NDArray[np.bool_], source_name: str) -> None:
    if not is_valid.all():
        raise InputError(
            f"{source_name}: label {np.argwhere(~np.atleast_1d(is_valid))[0, 0]} is missing, "
            "or is not a number or a name. Label that image, or remove it."
        )
