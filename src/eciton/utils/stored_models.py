"""Keeps the keys of stored JSON apart from the names of the fields that hold them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class StoredModel(BaseModel):
    """A model whose fields may have another key in run files; see `store_as`."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)


def store_as(key: str) -> Any:
    """Return `Annotated` metadata that stores a field under `key`.

    Keys are part of the run format, and of the digests that identify saved stream states and
    comparisons. So a field can be renamed, but its key cannot.
    """
    return Field(alias=key)
