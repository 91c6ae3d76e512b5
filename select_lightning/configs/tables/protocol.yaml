# SELECT's protocol on 500 simulated scans: one voxel a scan, its funnel, 6,000 points and five queries.
run_dir: runs/tables/protocol
compare:
  simulate: {frames: 100, column_step: 12}
  base: [poss.yaml]
  strategies: [Select, Random, Entropy, Annotator]
  variations: # with no stage it is Random, and with all three it is Select
    Stage 1: {query: {strategy: {class_path: Select, init_args: {stages: [1]}}}}
    Stage 2: {query: {strategy: {class_path: Select, init_args: {stages: [2]}}}}
    Stage 3: {query: {strategy: {class_path: Select, init_args: {stages: [3]}}}}
    Stages 1 and 2: {query: {strategy: {class_path: Select, init_args: {stages: [1, 2]}}}}
    Stages 1 and 3: {query: {strategy: {class_path: Select, init_args: {stages: [1, 3]}}}}
    Stages 2 and 3: {query: {strategy: {class_path: Select, init_args: {stages: [2, 3]}}}}
data: {voxel_size: 0.25, num_workers: 0}
model:
  backbone: {class_path: MinkNet, init_args: {width: 0.25}}
  lr_per_sample: true
query: {every_n_epochs: 1}
trainer: {max_epochs: 7}
