# What Alluvia's own adapters refuse. `source` lists what a table of the warehouse cannot hold, and
# `destination` what makes a run into the warehouse fail.
#
# The lists of the cloud warehouses are true of their stand-ins. As a destination the adapter does
# nearly all the refusing, but as a source the server does much of it, so a real one may differ.

duckdb:
  source: &duckdb [numeric_nan, numeric_huge, numeric_tiny]
  destination: *duckdb

postgres:
  source: &postgres [timestamp_nanoseconds, text_with_nul]
  destination: *postgres

bigquery:
  # The last two are limits of the emulator.
  source: [name_with_double_quote, name_with_backtick, name_with_backslash, name_with_dot,
           numeric_nan, date_infinity, timestamp_infinity, timestamptz_infinity, numeric_huge,
           timestamp_nanoseconds, date_five_digit_year, time_end_of_day, numeric_tiny, text_with_nul]
  destination: [name_with_double_quote, name_with_backtick, name_with_backslash, name_with_dot,
                numeric_nan, date_infinity, timestamp_infinity, timestamptz_infinity, numeric_huge,
                timestamp_nanoseconds, date_five_digit_year, time_end_of_day]

snowflake:
  source: [numeric_nan, timestamp_infinity, timestamptz_infinity, numeric_huge, numeric_tiny]
  destination: [numeric_nan, date_infinity, timestamp_infinity, timestamptz_infinity, numeric_huge,
                numeric_tiny, date_five_digit_year, time_end_of_day]

redshift:
  source: [numeric_nan, numeric_huge, numeric_tiny, timestamp_nanoseconds, text_with_nul]
  destination: [numeric_nan, date_infinity, timestamp_infinity, timestamptz_infinity, numeric_huge,
                numeric_tiny, timestamp_nanoseconds, date_five_digit_year, text_with_nul]

databricks:
  source: &databricks [numeric_nan, date_infinity, timestamp_infinity, timestamptz_infinity,
                       numeric_huge, numeric_tiny, timestamp_nanoseconds]
  destination: *databricks

fabric:
  source: &fabric [float32_not_finite, float64_not_finite, numeric_nan, date_infinity,
                   timestamp_infinity, timestamptz_infinity, numeric_huge, numeric_tiny,
                   timestamp_nanoseconds, date_five_digit_year, time_end_of_day]
  destination: *fabric
