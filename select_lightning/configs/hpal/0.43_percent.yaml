# 0.43 % of the points. An equal share for each round is our reading.
query:
  per_scan: null
  share: 0.0043
