# SELECT against its 13 baselines on nuScenes.
run_dir: runs/tables/nuscenes
compare:
  base: [nuscenes.yaml, author_code.yaml]
  strategies: [Select, Random, Entropy, Margin, Annotator, CoreSet, Badge, Bgadl, Redal, Lidal, Ssdr, Basal, Milan, Sqn]
