# SELECT, its 13 baselines and HPAL on 55 real scans. Each round asks about 5 voxels in every scan.
run_dir: runs/tables/trial
compare:
  base: [kitti.yaml, kitti_sample.yaml, recommended.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  strategies: [Select, Random, Entropy, Margin, Annotator, CoreSet, Badge, Bgadl, Redal, Lidal, Ssdr, Basal, Milan, Sqn, Hpal]
  variations:
    Select (SGD):
      - &papers_training
        auto: false
        model: {optimizer: sgd, lr: 0.01, lr_per_sample: true, weight_decay: 0.0001, scale_inputs: false}
      - query: {strategy: Select}
    Random (SGD): [*papers_training, {query: {strategy: Random}}]
    Entropy (SGD): [*papers_training, {query: {strategy: Entropy}}]
    Annotator (SGD): [*papers_training, {query: {strategy: Annotator}}]
data: {voxel_size: 0.25}
model: {quick_model: false} # each method asks the network, as its paper has it
query: {first_round: Random, per_scan: 5, budget: null, every_n_epochs: 2}
trainer: {max_epochs: 14, check_val_every_n_epoch: 14}
