"""Decodes the images of a split plan, and records those that are skipped."""

import numpy as np

from eciton.errors import InputError
from eciton.images.pixels import ImageError, ImageTooLargeError, PixelFormat, Pixels
from eciton.images.plan import ImageSubset
from eciton.images.sequences import ImageSequence
from eciton.images.splits import SplitRole
from eciton.images.storage import allocate_array
from eciton.utils.formatting import format_count, format_list


def record_skipped_image(
    images: ImageSequence, row: int, error: ImageError, skipped: dict[str, str]
) -> None:
    if isinstance(error, ImageTooLargeError):
        raise InputError(f"{images.format_image_name(row)} {error}.")
    skipped[images.format_image_name(row)] = str(error)


def decode_splits(
    plan: dict[SplitRole, ImageSubset], pixel_format: PixelFormat, skipped: dict[str, str]
) -> tuple[Pixels, dict[SplitRole, ImageSubset]]:
    """Return the decoded pixels, and `plan` without the images that failed.

    Each failure is added to `skipped`, which maps image names to reasons.
    """
    image_count = sum(len(rows) for _, rows in plan.values())
    pixels = allocate_array((image_count, *pixel_format[:3]))
    offset, decoded = 0, {}
    # The range was fitted to the training source, so its outliers are clipped, not rejected.
    training_source = plan[SplitRole.TRAINING].collection if SplitRole.TRAINING in plan else None
    for role, (collection, rows) in plan.items():
        failed_rows, clip = [], collection is training_source
        for row, result in collection.images.decode_rows(rows, pixel_format, clip=clip):
            if isinstance(result, ImageError):
                record_skipped_image(collection.images, row, result, skipped)
                failed_rows.append(row)
            else:
                pixels[offset : offset + len(result)] = result
                offset += len(result)
        decoded[role] = ImageSubset(collection, rows[~np.isin(rows, failed_rows)])
    return pixels[:offset], decoded


def build_skipped_warnings(skipped: dict[str, str]) -> list[str]:
    reasons = format_list([f"{name} {reason}" for name, reason in skipped.items()], 10, ". ")
    return [f"Skipped {format_count(len(skipped))}: {reasons}."] if skipped else []
