"""The search loop, its executors and its journal, for any kind of design."""
