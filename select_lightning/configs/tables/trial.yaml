# SELECT, its 13 baselines and HPAL on 55 real scans. Each round asks about 5 voxels in every scan.
run_dir: runs/tables/trial
compare:
  base: [kitti.yaml, kitti_sample.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  strategies: [Select, Random, Entropy, Margin, Annotator, CoreSet, Badge, Bgadl, Redal, Lidal, Ssdr, Basal, Milan, Sqn, Hpal]
  variations:
    Select, our training: [recommended.yaml, {query: {strategy: Select, first_round: Random}}]
    Random, our training: [recommended.yaml, {query: {strategy: Random, first_round: Random}}]
    Entropy, our training: [recommended.yaml, {query: {strategy: Entropy, first_round: Random}}]
    Annotator, our training: [recommended.yaml, {query: {strategy: Annotator, first_round: Random}}]
data: {voxel_size: 0.25}
model: {lr_per_sample: true}
query: {per_scan: 5, budget: null, every_n_epochs: 2}
trainer: {max_epochs: 14, check_val_every_n_epoch: 14}
