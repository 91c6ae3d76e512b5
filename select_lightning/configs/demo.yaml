# SELECT on simulated streets, with a network small enough for a laptop's CPU.
run_dir: runs/demo
seed_everything: 0
data:
  dataset: SemanticPOSS
  root: null # the simulator writes data/simulated
  voxel_size: 0.3
  batch_size: 2
  num_workers: 0
model:
  backbone:
    class_path: SPVCNN
    init_args:
      width: 0.25
  lr: 0.04
query:
  strategy: Select
  per_scan: 10
  every_n_epochs: 3
  rounds: 5
  budget: 15000
trainer:
  max_epochs: 21
  check_val_every_n_epoch: 3
wandb:
  mode: offline
