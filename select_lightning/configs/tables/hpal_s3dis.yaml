# HPAL's budgets on S3DIS, Area 5.
run_dir: runs/tables/hpal_s3dis
compare:
  base: [s3dis.yaml]
  variations:
    20-points: hpal/20_points.yaml
    0.1-percent: hpal/0.1_percent.yaml
    0.43-percent: hpal/0.43_percent.yaml
    Full: {query: {strategy: Full}, model: {mean_teacher: false}}
