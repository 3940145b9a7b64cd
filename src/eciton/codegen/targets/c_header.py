"""Renders `model.h`: the C interface and its documentation."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from eciton.codegen.ir import Op, Value
from eciton.codegen.lowering import CompiledModel
from eciton.codegen.targets.c_routines import C_TYPES

_PREAMBLE_TEMPLATE = """\
/* A forecaster exported by Eciton: C99, no heap, and no library but libm.
 *
 * Keep one model_state for each series. Call model_init once, and model_step with every row.
 * The state holds no pointers, so a copy of its bytes saves it. Nothing else is written to.
 *
 * Pass raw values in the training data's units. NAN, infinities and the sentinel values known in
 * training are missing values, which the last value replaces. The first {warm_up_rows} row(s) warm
 * up the state, and forecasts from them are less accurate than their intervals indicate.
 *
{timing}
 *
 * The network runs in float and the scaling in double, which must have 64 bits. Do not compile
 * with -ffast-math.
 *
 * MODEL(name) below is model_name. To link several models, compile each model.c with a prefix
 * of its own, as in -DMODEL_PREFIX=boiler_, and define the same around its #include.
 */
#ifndef ECITON_{guard}_H
#define ECITON_{guard}_H

#include <stddef.h>

#undef MODEL
#ifdef MODEL_PREFIX
#define MODEL_PASTE(prefix, name) prefix##name
#define MODEL_JOIN(prefix, name) MODEL_PASTE(prefix, name)
#define MODEL(name) MODEL_JOIN(MODEL_PREFIX, name)
#else
#define MODEL(name) model_##name
#endif

#ifdef __cplusplus
extern "C" {{
#endif
"""
_TYPES_TEMPLATE = """\
/* The return values of model_step. */
enum {{
    MODEL(ok),
    MODEL(bad_time), /* not after the last one, or not finite; nothing was changed */
    MODEL(overflow)  /* the data is far outside the training range; call model_init */
}};

/* [steps ahead - 1][target] The forecast, and the bounds of its prediction interval. */
typedef struct {{
    double forecast[MODEL(horizon)][MODEL(targets)];
    double lo[MODEL(horizon)][MODEL(targets)];
    double hi[MODEL(horizon)][MODEL(targets)];{quantile_member}
}} MODEL(output);

/* Its members are private. */
typedef struct {{
{members}
}} MODEL(state);

/* In UTF-8, as in the training data. */
extern const char *const MODEL(input_names)[MODEL(inputs)];
extern const char *const MODEL(target_names)[MODEL(targets)];

void MODEL(init)(MODEL(state) *state);
"""
_QUANTILES_TEMPLATE = """\
enum {{ MODEL(quantiles) = {count} }};
extern const double MODEL(quantile_levels)[MODEL(quantiles)]; /* {levels} */
"""
_QUANTILE_MEMBER = """
    /* The last index is that of model_quantile_levels. */
    double quantile[MODEL(horizon)][MODEL(targets)][MODEL(quantiles)];"""
_LABEL_CODE_DECLARATION = """\
/* The value to pass for a text input: its label's code, -1 for a label not seen in training,
 * or NAN for NULL and for markers such as "" and "Bad". Labels must match byte for byte. */
double MODEL(code)(int input, const char *label);
"""
_FUTURE_COVARIATES_COMMENT = """
 * ahead[model_ahead_NAME * model_horizon + k] is that input's value k + 1 steps from now, or NAN
 * where it is not known."""
_HEADER_EPILOGUE = "\n#ifdef __cplusplus\n}\n#endif\n#endif\n"


def format_string_literal(text: str) -> str:
    """Return `text` as a string literal that has no trigraphs and is safe inside a comment."""
    characters = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def render_step_signature(compiled: CompiledModel) -> str:
    time = "double time, " if compiled.frequency else ""
    ahead = "const double *ahead, " if compiled.future_covariates else ""
    inputs = f"{time}const double *values, {ahead}"
    return f"int MODEL(step)(MODEL(state) *state, {inputs}MODEL(output) *output)"


def render_header(compiled: CompiledModel, state_members: Mapping[Value, str]) -> str:
    model, interface, labels = compiled.model, compiled.interface, compiled.interface["labels"]
    timing = textwrap.indent(textwrap.fill(compiled.timing_documentation, 94), " * ")
    warm_up_rows = max(model.warm_up_rows, model.encoding.max_season_feature_period)
    members = ["double last_time;"]
    for state, name in state_members.items():
        members.append(f"{C_TYPES[state.dtype]} {name}[{state.size}];")
        if state.op is Op.RING_BUFFER:
            members.append(f"size_t {name}_head;")
    guard, quantiles = compiled.fingerprint.upper(), model.quantiles
    levels = ", ".join(map(repr, quantiles))
    sections = [
        _PREAMBLE_TEMPLATE.format(timing=timing, warm_up_rows=warm_up_rows, guard=guard),
        f"enum {{ MODEL(horizon) = {interface['horizon']} }}; /* steps ahead */\n",
        *_render_enum("Indices into `values`.", "in", interface["columns"], "inputs", labels),
        *_render_enum("Inputs with known future values.", "ahead", interface["known"], "known", {}),
        *_render_enum("The targets.", "out", interface["targets"], "targets", {}),
        *([_QUANTILES_TEMPLATE.format(count=len(quantiles), levels=levels)] if quantiles else []),
        _TYPES_TEMPLATE.format(
            members=textwrap.indent("\n".join(members), "    "),
            quantile_member=_QUANTILE_MEMBER if quantiles else "",
        ),
        *([_LABEL_CODE_DECLARATION] if labels else []),
        "/* Read one row, and forecast from it. values[model_in_NAME] is that input's value now."
        f"{_FUTURE_COVARIATES_COMMENT if compiled.future_covariates else ''} */",
        render_step_signature(compiled) + ";",
        _HEADER_EPILOGUE,
    ]
    return "\n".join(sections)


def _render_enum(
    comment: str,
    prefix: str,
    column_names: Sequence[str],
    count_name: str,
    labels: Mapping[str, Sequence[str]],
) -> Iterator[str]:
    """Yield an enum with a constant `prefix`_NAME for each column, and `count_name` last."""
    if not column_names:
        return
    yield f"/* {comment} */\nenum {{"
    identifiers: set[str] = set()
    for name in column_names:
        identifier = "_".join([prefix, *re.findall("[a-z0-9]+", name.lower())])[:40]
        while identifier in identifiers:
            identifier += f"_{len(identifiers)}"
        identifiers.add(identifier)
        yield f"    MODEL({identifier}), /* {format_string_literal(name)} */"
        for code, label in enumerate(labels.get(name, ())):
            yield f"        /* code {code}: {format_string_literal(label)} */"
    yield f"    MODEL({count_name}) /* the count */\n}};\n"
