"""File formats and layouts: delimited text, workbooks, Parquet and pandas frames."""
