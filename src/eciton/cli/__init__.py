"""The `eciton` command: arguments, progress and messages."""
