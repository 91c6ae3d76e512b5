# The recommended recipe with one part taken out in each row.
run_dir: runs/tables/recommended_parts
compare:
  base: [kitti.yaml, kitti_sample.yaml, recommended.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  variations:
    Recommended: {}
    No shape features: {auto: false}
    No quick model: {model: {quick_model: false}}
    Whole voxels:
      query:
        strategy: {class_path: Frugal, init_args: {one_point: false}}
        first_round: {class_path: Frugal, init_args: {one_point: false}}
query: {per_scan: 45}
