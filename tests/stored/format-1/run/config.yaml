run_dir: run
seed_everything: 0
data:
  root: scans
  dataset:
    class_path: select_lightning.datasets.SemanticPOSS
  voxel_size: 1.0
  batch_size: 4
  num_workers: 0
  train_split:
  - '00'
  - '01'
  val_split:
  - '03'
  augmentation:
    yaw: true
    scale: 0.1
    flip: true
    shift: 0.1
model:
  backbone:
    class_path: select_lightning.models.SPVCNN
    init_args:
      width: 0.03
      dropout: 0.0
      in_channels: 4
  engine: auto
  lr: 0.05
  lr_per_sample: false
  momentum: 0.9
  weight_decay: 0.0001
  label_smoothing: 0.1
  clip_norm: 10.0
query:
  strategy:
    class_path: select_lightning.strategies.Select
    init_args:
      subset: 200
      shortlist: null
      passes: 5
      dropout: 0.3
      dropout_in: classifier
  voxel_size: 0.25
  first_round:
    class_path: select_lightning.strategies.Random
  per_scan: 8
  every_n_epochs: 14
  rounds: 3
  budget: 6000
  round_budget: null
  oracle: ground_truth
wandb:
  mode: disabled
  project: select-lightning
  entity: null
  group: null
  name: null
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: false
  callbacks: null
  fast_dev_run: false
  max_epochs: 43
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 50
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
