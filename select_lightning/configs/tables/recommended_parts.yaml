# The recommended recipe with one part taken out in each row.
run_dir: runs/tables/recommended_parts
compare:
  base: [kitti.yaml, kitti_sample.yaml]
  classes: [car, truck, person, road, parking, sidewalk, building, fence, vegetation, trunk, terrain, pole, traffic-sign]
  variations:
    Recommended: [recommended.yaml, {query: {per_scan: 40}}]
    Paper's training: {query: {strategy: Frugal, first_round: Frugal, per_scan: 40}}
    No cost or density:
      - recommended.yaml
      - query:
          strategy: {class_path: Frugal, init_args: {cost: 0, density: 0}}
          first_round: {class_path: Frugal, init_args: {cost: 0, density: 0}}
          per_scan: 18
    No uncertainty or rarity:
      - recommended.yaml
      - query:
          strategy: {class_path: Frugal, init_args: {uncertainty: 0, rarity: 0}}
          per_scan: 40
    No novelty:
      - recommended.yaml
      - query:
          first_round: {class_path: Frugal, init_args: {novelty: 0}}
          per_scan: 40
