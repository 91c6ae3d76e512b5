# The recommended recipe against random voxels, at 12,000 points.
run_dir: runs/tables/recommended
compare:
  base: [kitti.yaml, kitti_sample.yaml, recommended.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  variations: # per_scan is just high enough for the budget to bind
    Recommended: {query: {per_scan: 45}}
    Random voxels: {query: {strategy: Random, first_round: Random, per_scan: 13}}
