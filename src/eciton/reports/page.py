"""Render the Jinja templates. Autoescaping keeps user-supplied names from becoming markup."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from eciton.utils.formatting import format_count


def render_template(template_name: str, **values: object) -> str:
    return _get_template_environment().get_template(template_name).render(**values)


def format_number(value: float) -> str:
    """Format to four significant digits, but write values from 1e3 to 1e9 as whole numbers."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("eciton.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_number": format_number,
        "format_count": format_count,
        "format_percent": "{:.1%}".format,
    }
    return environment
