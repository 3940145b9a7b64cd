"""Checks whether `train` reads the images on which the design was selected."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from eciton.errors import InputError
from eciton.runs.manifest import Manifest

if TYPE_CHECKING:
    from eciton.classification.run import ImageRun
    from eciton.images.labelled import LabelledImages


@dataclass(frozen=True)
class ParentRun:
    """The run whose design is trained again.

    Attributes:
        uses_stored_sources: Whether no data was passed, so that the parent's files are read.
        has_same_read_options: Whether the splits, image size and colour mode are also the same.
    """

    run: ImageRun
    uses_stored_sources: bool
    has_same_read_options: bool

    def check_images(self, images: LabelledImages, manifest: Manifest) -> list[str]:
        """Return warnings about the new run's `images`, which `manifest` describes.

        Changed images are split differently, so images that selected the design can end up in the
        test split. That is an error if the user did not pass them explicitly.
        """
        from eciton.images.labels import normalize_class_key

        def is_unchanged(field: str) -> bool:
            return getattr(self.run.manifest, field) in (None, getattr(manifest, field))

        has_same_source = is_unchanged("source_fingerprint")
        if self.uses_stored_sources:
            has_same_splits = is_unchanged("fingerprint") and is_unchanged("test_fingerprint")
            if not has_same_source or (self.has_same_read_options and not has_same_splits):
                paths = [paths[0] for paths in (self.run.manifest.sources or {}).values()]
                raise InputError(
                    f"The images in {' or '.join(paths)} have changed since that run, so a new "
                    "test split could hold images that selected the design. "
                    "To train on them as they are now, pass DATA: eciton train RUN DATA."
                )
            return []
        has_same_training_split = is_unchanged("fingerprint") or (
            has_same_source and is_unchanged("training_image_count")
        )
        classes = set(map(normalize_class_key, images.classes))
        parent_classes = set(map(normalize_class_key, self.run.model.classes))
        if has_same_training_split or classes != parent_classes:
            return []
        return [
            "The design was selected on other images of these classes. Any of them among the "
            "held-out images bias the score optimistically."
        ]
