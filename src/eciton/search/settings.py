"""Validated settings, with errors reported in the user's terms."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eciton.errors import InputError, find_closest_match

SettingConditions = dict[str, tuple[Any, ...]]
_MAX_QUOTED_LENGTH = 60


def _parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


# One or more values, which may be written as "a,b,c".
type CommaSeparated[Item] = Annotated[
    tuple[Item, ...], BeforeValidator(_parse_list), Field(min_length=1)
]


def _quote_value(value: Any) -> str:
    """Return a short single-line representation of any `value`."""
    text = " ".join(line.strip() for line in repr(value).splitlines())
    if len(text) <= _MAX_QUOTED_LENGTH:
        return text
    is_text = isinstance(value, str)
    return f"{text[:_MAX_QUOTED_LENGTH]}..." if is_text else f"this {type(value).__name__}"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Settings that apply only when another has certain values: {key: (controlling_key, *values)}.
    setting_conditions: ClassVar[SettingConditions] = {}

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        """Reject a changed setting that is inactive; it would look like one without any effect."""
        for key, (controlling_key, *values) in self.setting_conditions.items():
            is_changed = getattr(self, key) != type(self).model_fields[key].default
            if is_changed and getattr(self, controlling_key) not in values:
                required = " or ".join(str(value).lower() for value in values)
                raise ValueError(
                    f"{key} has no effect unless {controlling_key} is {required}; set that too"
                )
        return self

    @classmethod
    def parse_values(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            reason = first_error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
            if first_error["loc"]:
                key, value = first_error["loc"][0], _quote_value(first_error["input"])
                reason = f"{key} cannot be {value}: {reason}"
            raise InputError(f"{reason}.") from None


def parse_setting_pairs(pairs: Iterable[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"The setting {pair!r} has no value. Write it as KEY=VALUE.")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def partition_settings(values: Mapping[str, Any], *groups: type[Settings]) -> list[Any]:
    """Return an instance of each of `groups` from the `--set` pairs. Reject unknown keys."""
    valid_keys = [key for group in groups for key in group.model_fields]
    for key in values:
        if not valid_keys:
            raise InputError(f"This strategy has no settings. Remove {key!r}.")
        if key not in valid_keys:
            suggestion = find_closest_match(key, valid_keys)
            raise InputError(
                f"There is no setting {_quote_value(key)}. Did you mean {suggestion!r}? "
                f"The settings are: {', '.join(valid_keys)}."
            )
    return [
        group.parse_values(
            {key: value for key, value in values.items() if key in group.model_fields}
        )
        for group in groups
    ]
