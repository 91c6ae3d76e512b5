# What HPAL adds to training.
model:
  mean_teacher: true
