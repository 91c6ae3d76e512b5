# SELECT on nuScenes-lidarseg, with the paper's settings.
run_dir: runs/nuscenes
seed_everything: 0
data:
  dataset: NuScenes
  root: data/nuscenes
  voxel_size: 0.05
  batch_size: 4
  num_workers: 4
  train_split: [train]
  val_split: [val]
model:
  backbone: MinkNet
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
