# The recommended recipe against the paper's, at equal points and steps.
run_dir: runs/tables/recommended
compare:
  base: [kitti.yaml, kitti_sample.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  variations: # per_scan is just high enough for the budget to bind
    Recommended: [recommended.yaml, {query: {per_scan: 40}}]
    Random queries: [recommended.yaml, {query: {strategy: Random, per_scan: 13}}]
    Random: [recommended.yaml, {query: {strategy: Random, first_round: Random, per_scan: 13}}]
    Select: [recommended.yaml, {query: {strategy: Select, per_scan: 24}}]
    Paper: {query: {per_scan: 24}}
    Full: [recommended.yaml, {query: {strategy: Full}}]
