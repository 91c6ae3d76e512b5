# 0.1 % of the points, 0.02 % a round. This is also HPAL's 0.07 % row on S3DIS.
query:
  per_scan: null
  share: 0.001
