"""What all benchmark scripts share: arguments, timing, result tables and the exit status."""
