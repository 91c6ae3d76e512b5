# An overlay for any data: a good model from a few hundred answers. Give it the data, and query.answers.
auto: true # the cell, the grid and the attributes follow the data, and the network's size the device
data:
  batch_size: 3
  num_workers: 0
  steps_per_epoch: 200
  tile_sites: 80000
  subsample: null
  augmentation: {indoor: false, shift: 1}
model:
  backbone: {class_path: MinkNet, init_args: {width: 0.5}}
  quick_model: true
  optimizer: adamw
  lr: 0.004
  lr_per_sample: false
  weight_decay: 0.05
  cosine_steps: null
  label_smoothing: 0.05
  lovasz: 1
  clip_norm: 5
query:
  strategy: Curious
  first_round: Curious
  unit: segment
  answers: 300
  rounds: 7
  every_n_epochs: 0
  budget: null
  round_budget: null
  share: null
trainer:
  max_epochs: 4
  check_val_every_n_epoch: 4
