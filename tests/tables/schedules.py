"""Timestamps that follow weekly and monthly schedules, from pandas' calendar offsets."""

import datetime as dt

import pandas as pd

MONDAY = dt.datetime(2024, 1, 1)
WEEKDAYS, EVERY_DAY = range(5), range(7)


def list_hours(first, last, minutes=60):
    return [minute / 60 for minute in range(round(60 * first), round(60 * last) + 1, minutes)]


def list_weekly_times(hours_by_weekday, week_count):
    return [
        MONDAY + dt.timedelta(weeks=week, days=weekday, hours=hour)
        for week in range(week_count)
        for weekday, hours in sorted(hours_by_weekday.items())
        for hour in hours
    ]


def list_monthly_times(frequencies, year_count):
    end = f"{1999 + year_count}-12-31"
    dates = [pd.date_range("2000-01-01", end, freq=frequency) for frequency in frequencies]
    return sorted({date.to_pydatetime() for item in dates for date in item})


def on(weekdays, hours=(0,)):
    return dict.fromkeys(weekdays, hours)


# By the description of their step.
WEEKLY = {
    "1 day (Mon-Sat)": on(range(6)),
    "1 day (Sun-Thu)": on([6, 0, 1, 2, 3]),
    "1 day (Tue-Sun)": on(range(1, 7), [18]),
    "1 day (Mon-Thu)": on(range(4)),
    "1 day (Mon/Wed/Fri)": on([0, 2, 4]),
    "1 day (Sat/Sun)": on([5, 6]),
    "1 hour (Mon-Fri 09:00-17:00)": on(WEEKDAYS, list_hours(9, 17)),
    "1 hour (Mon-Sun 08:00-20:00)": on(EVERY_DAY, list_hours(8, 20)),
    "1 hour (Mon-Fri 00:00-23:00)": on(WEEKDAYS, list_hours(0, 23)),
    "1 hour (Mon-Fri 09:00-12:00, 13:30-17:30)": on(
        WEEKDAYS, list_hours(9, 12) + list_hours(13.5, 17.5)
    ),
    "30 minutes (Mon-Fri 09:00-18:00; Sat 10:00-13:00)": on(WEEKDAYS, list_hours(9, 18, 30))
    | on([5], list_hours(10, 13, 30)),
    "1 hour (Mon/Tue/Wed/Fri 09:00-17:00; Thu 09:00-20:00)": on(WEEKDAYS, list_hours(9, 17))
    | on([3], list_hours(9, 20)),
    "5 minutes (Mon-Fri 09:30-16:00)": on(WEEKDAYS, list_hours(9.5, 16, 5)),
    "1 hour (Mon-Fri 09:30-15:30, 16:00)": on(WEEKDAYS, [*list_hours(9.5, 15.5), 16]),
    "9 hours (Mon-Sun 08:00, 17:00)": on(EVERY_DAY, [8, 17]),
    "1 hour (Thu 20:00-23:00; Fri/Sat 00:00-02:00, 20:00-23:00; Sun 00:00-02:00)": on(
        [3, 4, 5], list_hours(20, 26)
    ),
}
MONTHLY = {
    "1 month (last business day)": ["BME"],
    "1 month (first business day)": ["BMS"],
    "1 month (last day)": ["ME"],
    "1 month (third Fri)": ["WOM-3FRI"],
    "1 month (last Thu)": ["LWOM-THU"],
    "3 months (last business day)": ["BQE"],
    "3 months (first business day)": ["BQS"],
    "12 months (last business day)": ["BYE"],
    "1/2 month (day 1, day 15)": ["SMS"],
    "1/2 month (day 15, last day)": ["SME"],
    "1/2 month (first Tue, third Tue)": ["WOM-1TUE", "WOM-3TUE"],
    "1/3 month (day 1, day 11, day 21)": ["SMS-11", "SMS-21"],
}
