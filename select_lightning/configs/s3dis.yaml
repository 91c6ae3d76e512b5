# HPAL on S3DIS, with its published protocol: five trainings of 60,000 steps, on 0.1 % of the points in the end.
run_dir: runs/s3dis
seed_everything: 0
data:
  dataset: S3DIS
  root: data/S3DIS
  voxel_size: 0.05
  subsample: 0.04
  batch_size: 4
  steps_per_epoch: 1000
  num_workers: 4
  train_split: ["*"] # every area that does not validate
  val_split: [Area_5]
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
