"""Accuracy suite: `eciton.compare` of the forecasting strategies, one step ahead.

OUTPUT_DIRECTORY keeps the runs, so a second call resumes an interrupted comparison.
"""

import sys
from pathlib import Path

from data_sets.sensor_logs import SENSOR_LOGS, open_splits
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from suites.accuracy import STRATEGY_COMPARISON

import eciton

STRATEGIES = [
    "auto",
    "ants",
    "ants:credit=even",
    "ants:jumping=false",
    "ants:species=explorer",
    "ants:weight_sharing=off",
    "ants:regularisation=l1",
    "ants:regularisation=l2",
    "cants",
    "cants:time=continuous",
    "cants:primitives=true",
    "colonies",
    "cants-bp-free",
    "cants-bp-free:outputs=least-squares",
    "examm",
    "neat",
    "fixed",
    "random",
]
# The column of `eciton.compare`'s table for each key of a result row.
SOURCE_COLUMNS = {
    "validation": "validation",
    "test": "test",
    "test_std": "spread",
    "p_value": "p",
    "weights": "weights",
    "milliseconds": "ms_per_candidate",
}


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUTPUT_DIRECTORY")
    parser.add_argument("--variant", choices=STRATEGY_COMPARISON, default="coal")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", default="10s")
    arguments = parse_arguments(parser)
    log = SENSOR_LOGS[arguments.variant]
    forecaster = eciton.Forecaster(log.target, budget=arguments.budget, calendar=False)
    with open_splits(log, arguments.data) as files:
        comparison = eciton.compare(
            forecaster,
            files.training,
            arguments.strategies,
            arguments.output_directory / arguments.variant,
            seeds=arguments.seeds,
            validation=files.validation,
            test=files.test,
        )
    rows = {
        record["strategy"]: {
            key: record[column]
            for key, column in SOURCE_COLUMNS.items()
            if record[column] is not None
        }
        for record in comparison.iter_rows(named=True)
    }
    return report_result(STRATEGY_COMPARISON[arguments.variant], rows, arguments.save)


if __name__ == "__main__":
    sys.exit(main())
