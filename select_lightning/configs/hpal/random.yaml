# HPAL's ablation: random points.
model:
  mean_teacher: false
query:
  strategy: Random
