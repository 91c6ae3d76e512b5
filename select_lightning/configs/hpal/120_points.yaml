# 120 points in each scene, 24 a round.
query:
  per_scan: 24
  share: null
