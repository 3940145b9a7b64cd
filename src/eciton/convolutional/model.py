"""A trained image classifier: its network, pixel format and classes."""

import copy
from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from pydantic import BaseModel

from eciton.convolutional.design import Design, NetworkScale
from eciton.convolutional.network import CellNetwork, NetworkSpec, restore_network
from eciton.images.labels import Label
from eciton.images.pixels import PixelFormat


class _ImageModelMetadata(BaseModel):
    design: Design
    cells: int
    filters: int
    dropout: tuple[float, ...]
    classes: tuple[Label, ...]
    pixels: dict[str, bool | int | float]


@dataclass(frozen=True)
class ImageModel:
    network: CellNetwork  # on the CPU, in evaluation mode
    pixel_format: PixelFormat
    classes: tuple[Label, ...]

    def get_network_on_device(self, device: torch.device) -> CellNetwork:
        return self.network if device.type == "cpu" else copy.deepcopy(self.network).to(device)

    def serialize_metadata(self) -> str:
        """Return everything except the weights, as JSON."""
        design, scale, _, _, dropout = self.network.spec
        return _ImageModelMetadata(
            design=design,
            **scale._asdict(),
            dropout=dropout,
            classes=self.classes,
            pixels=self.pixel_format._asdict(),
        ).model_dump_json(indent=2)

    def serialize_weights(self) -> bytes:
        """Return the weights in safetensors format."""
        return safetensors.torch.save(self.network.state_dict())

    @classmethod
    def from_serialized(cls, metadata_json: bytes, weights: bytes) -> Self:
        stored = _ImageModelMetadata.model_validate_json(metadata_json)
        # A model that was stored without this field was trained on raw WhiteIsZero samples.
        fields = {"invert_white_is_zero": False} | stored.pixels
        pixel_format = PixelFormat(**fields)  # type: ignore[arg-type]
        scale, class_count = NetworkScale(stored.cells, stored.filters), len(stored.classes)
        spec = NetworkSpec(stored.design, scale, pixel_format.channels, class_count, stored.dropout)
        try:
            network = restore_network(spec, weights)
        except RuntimeError as error:
            raise ValueError("the weights do not match the design") from error
        return cls(network, pixel_format, stored.classes)
