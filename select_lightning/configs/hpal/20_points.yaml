# 20 points in each scene, 4 a round. HPAL's code ran its 0.02 % row on S3DIS so.
query:
  per_scan: 4
  share: null
