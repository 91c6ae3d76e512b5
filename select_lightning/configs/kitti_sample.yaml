# An overlay for kitti.yaml: 55 of its scans and 12,000 labelled points, with a network small enough for a CPU.
# On a GPU, add: --model.backbone.width 1 --data.voxel_size 0.05 --data.batch_size 4 --trainer.max_epochs 250
#                --query.every_n_epochs 20
data:
  dataset: {class_path: SemanticKITTI, init_args: {frames: [0, 2, 4, 6, 8]}}
  train_split: ["00", "01", "02", "03", "04", "05", "06", "09", "10"]
  val_split: ["07", "08"]
  voxel_size: 0.8
  batch_size: 2
  num_workers: 0
model:
  backbone: {class_path: MinkNet, init_args: {width: 0.25}}
query:
  every_n_epochs: 4
  budget: 12000
  budget_includes_first_round: true
trainer:
  max_epochs: 53
  check_val_every_n_epoch: 53
