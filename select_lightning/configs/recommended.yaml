# An overlay for any data set: our own recipe, for the most accuracy from each labelled point.
auto: inputs # shape features on cells that follow the data, and the quick model
model:
  optimizer: adamw
  lr: 0.004
  lr_per_sample: false
  weight_decay: 0.01
  cosine_steps: null
  scale_inputs: true
  label_smoothing: 0.1
  lovasz: 1
  clip_norm: 10
query:
  strategy: {class_path: Frugal, init_args: {one_point: true}}
  first_round: {class_path: Frugal, init_args: {one_point: true}}
