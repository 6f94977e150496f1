# What this adapter refuses, for `alluvia adapter test --refusals`. SQLite would store NaN as NULL.
sqlite:
  source: [float32_not_finite, float64_not_finite]
  destination: [float32_not_finite, float64_not_finite]
