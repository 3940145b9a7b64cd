"""Schedules: the slots of a week or month at which rows occur. Times are seconds since 1970."""
