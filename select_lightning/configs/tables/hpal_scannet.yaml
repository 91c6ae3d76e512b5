# HPAL's budgets on ScanNet. Its paper scores the test set, and this the validation set.
run_dir: runs/tables/hpal_scannet
compare:
  base: [scannet.yaml]
  variations:
    20-points: hpal/20_points.yaml
    0.1-percent: hpal/0.1_percent.yaml
    120-points: hpal/120_points.yaml
    Full: {query: {strategy: Full}, model: {mean_teacher: false}}
