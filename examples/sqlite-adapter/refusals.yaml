# What this adapter refuses, for `alluvia adapter test --refusals`. SQLite would store NaN as NULL,
# and the adapter's timestamps have microseconds.
sqlite:
  source: &sqlite [float32_not_finite, float64_not_finite, timestamp_nanoseconds]
  destination: *sqlite
