# SELECT on ScanNet v2.
run_dir: runs/scannet
seed_everything: 0
data:
  dataset: ScanNet
  root: data/ScanNet
  voxel_size: 0.05
  batch_size: 4
  num_workers: 4
  train_split: [train]
  val_split: [val]
model:
  backbone: SPVCNN
  engine: auto
  lr: 0.01
query:
  strategy: Select
  voxel_size: 0.25
  first_round: Random
  per_scan: 1
  every_n_epochs: 3
  rounds: 5
  budget: 6000
  round_budget: null
  oracle: ground_truth
trainer:
  max_epochs: 60
wandb:
  mode: offline
