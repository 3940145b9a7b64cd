"""The tables and targets of each suite. A suite has one module here and one page in the docs."""

from suites import accuracy, performance, reliability

SUITES = {
    "accuracy": accuracy.TABLES,
    "performance": performance.TABLES,
    "reliability": reliability.TABLES,
}
