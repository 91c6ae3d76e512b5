# SELECT on SemanticPOSS, with the paper's settings.
run_dir: runs/poss
seed_everything: 0
data:
  dataset: SemanticPOSS
  root: data/SemanticPOSS
  voxel_size: 0.05
  batch_size: 4
  num_workers: 4
  train_split: ["00", "01", "02", "04", "05"]
  val_split: ["03"]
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
