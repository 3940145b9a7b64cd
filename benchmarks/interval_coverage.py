"""Accuracy suite: the fraction of test values inside the 90% interval, on the sensor logs."""

import sys
from pathlib import Path

from data_sets.sensor_logs import SENSOR_LOGS, open_splits
from harness.arguments import create_parser, parse_arguments
from harness.results import log_row, report_result
from suites.accuracy import INTERVAL_COVERAGE

import eciton

HORIZON = 8


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--logs", nargs="+", choices=SENSOR_LOGS, default=list(SENSOR_LOGS))
    parser.add_argument("--budget", default="10s")
    arguments = parse_arguments(parser)
    rows = {}
    for log in (SENSOR_LOGS[name] for name in arguments.logs):
        forecaster = eciton.Forecaster(log.target, HORIZON, budget=arguments.budget)
        with open_splits(log, arguments.data) as files:
            forecaster.fit(files.training, validation=files.validation, test=files.test)
        first, *_, last = (percent / 100 for percent in forecaster.summary_["coverage_by_step"])
        rows[log.label] = log_row(log.label, {"first_step": first, "last_step": last})
    return report_result(INTERVAL_COVERAGE, rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
