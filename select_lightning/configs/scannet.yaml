# HPAL on ScanNet v2. Its code covers only S3DIS, so the grid, steps and batch size are taken from there.
run_dir: runs/scannet
seed_everything: 0
data:
  dataset: ScanNet
  root: data/ScanNet
  voxel_size: 0.05
  subsample: 0.04
  batch_size: 4
  steps_per_epoch: 1000
  num_workers: 4
  train_split: [train]
  val_split: [val]
  augmentation:
    indoor: true
model:
  backbone: MinkNet
  engine: auto
  lr: 0.1
  dampening: 0.1
  cosine_steps: 5000
  label_smoothing: 0
  lovasz: 0
  clip_norm: 0
  mean_teacher: true
query:
  strategy: Hpal
  unit: point
  first_round: Random
  per_scan: null
  share: 0.001
  budget: null
  every_n_epochs: 60
  rounds: 4
  oracle: ground_truth
trainer:
  max_epochs: 300
wandb:
  mode: offline
