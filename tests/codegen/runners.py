"""Runs each export on a case's file through its documented interface."""

import csv
import ctypes
import io
import json
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from eciton.api.exporting import export_forecaster
from eciton.api.streaming import Stream
from eciton.codegen.runtime.shell import attach_future_values

WARNING_FLAGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def run_compiler(compiler, *arguments):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    subprocess.check_call([compiler, *WARNING_FLAGS, *arguments])


def iterate_numeric_series(case, encode_label):
    """Yield each series as a list of (time, values, ahead). `encode_label` encodes a label."""
    for rows in case.read_series():
        stream, time, arguments = Stream(case.model), math.nan, []
        interface = stream.interface

        def parse_value(name, text, labels=interface["labels"]):
            if name in labels:
                return encode_label(name, text)
            return math.nan if text in (None, "", "Bad") else float(text)

        for row, future in attach_future_values(stream, rows):
            time, _ = stream.read_row_time(row, time)
            ahead = [
                [parse_value(name, text) for text in future[name]] for name in interface["known"]
            ]
            values = [parse_value(name, row[name]) for name in interface["columns"]]
            arguments.append((time, np.array(values), np.array(ahead)))
        yield arguments


class CModel:
    def __init__(self, model, directory):
        _, source = export_forecaster(model, "c", directory)
        run_compiler("gcc", "-std=c99", "-shared", "-fPIC", source, "-o", directory / "m.so", "-lm")
        weights = re.search(r"trained_weights\[(\d+)\] = {(.*?)}", source.read_text(), re.DOTALL)
        literals = np.float32(weights[2].replace("f", "").split(","))
        assert int(weights[1]) == model.genome.weight_count
        assert sorted(literals) == sorted(model.genome.get_live_weights())
        self.library, self.interface = ctypes.CDLL(directory / "m.so"), Stream(model).interface
        self.state = ctypes.create_string_buffer(b"\xff" * 100_000)

    def encode_label(self, name, text):
        self.library.model_code.restype = ctypes.c_double
        label = None if text is None else text.encode()
        return self.library.model_code(self.interface["columns"].index(name), label)

    def step(self, time, values, ahead):
        shape = self.interface["horizon"], len(self.interface["targets"])
        output = np.zeros((3 + len(self.interface["quantiles"]), *shape))
        time_arguments = [ctypes.c_double(time)] if self.interface["clock"] else []
        arrays = [array.ctypes for array in (values, ahead, output) if array.size]
        status = self.library.model_step(self.state, *time_arguments, *arrays)
        return status, np.dstack([*output[:3], output[3:].reshape(*shape, -1)])


class OnnxModel:
    def __init__(self, model, directory):
        (path,) = export_forecaster(model, "onnx", directory)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        self.labels = json.loads(self.session.get_modelmeta().custom_metadata_map["labels"])
        self.initial_state = np.zeros(self.session.get_inputs()[0].shape)

    def encode_label(self, name, text):
        if text in (None, "", "Bad", "NaN", "-77.7"):
            return math.nan
        return float(self.labels[name].index(text) if text in self.labels[name] else -1)

    def step(self, state, time, values, ahead):
        tensors = {"state": state, "time": np.array([time]), "values": values, "ahead": ahead}
        feed = {info.name: tensors[info.name] for info in self.session.get_inputs()}
        forecast, lo, hi, state, accepted, *quantiles = self.session.run(None, feed)
        return accepted.item(), state, np.dstack([forecast, lo, hi, *quantiles])


def run_c(case, directory):
    model = CModel(case.model, directory)
    for rows in iterate_numeric_series(case, model.encode_label):
        model.library.model_init(model.state)
        for row in rows:
            status, results = model.step(*row)
            assert status == 0
            yield results


def run_onnx(case, directory):
    model = OnnxModel(case.model, directory)
    for rows in iterate_numeric_series(case, model.encode_label):
        state = model.initial_state
        for row in rows:
            accepted, state, results = model.step(state, *row)
            assert accepted
            yield results


def run_python(case, directory):
    (path,) = export_forecaster(case.model, "python", directory)
    # Without site packages, only the standard library can be imported.
    text = subprocess.check_output([sys.executable, "-I", "-S", "-Xutf8", path, case.path]).decode()
    _, *lines = csv.reader(io.StringIO(text))
    return (np.float64(line[3:]) for line in lines)


def run_stream(case, _):
    for rows in case.read_series():
        stream = Stream(case.model)
        for row, future in attach_future_values(stream, rows):
            yield [
                [[*forecast, *getattr(forecast, "quantiles", {}).values()] for forecast in step]
                for step in zip(*stream.step(row, future).values(), strict=True)
            ]


RUNNERS = [run_c, run_onnx, run_python, run_stream]
