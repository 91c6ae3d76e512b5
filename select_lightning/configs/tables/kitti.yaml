# SELECT against its 13 baselines on SemanticKITTI.
run_dir: runs/tables/kitti
compare:
  base: [kitti.yaml, author_code.yaml]
  strategies: [Select, Random, Entropy, Margin, Annotator, CoreSet, Badge, Bgadl, Redal, Lidal, Ssdr, Basal, Milan, Sqn]
