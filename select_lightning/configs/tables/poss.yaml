# SELECT against its 13 baselines on SemanticPOSS.
run_dir: runs/tables/poss
compare:
  base: [poss.yaml, author_code.yaml]
  strategies: [Select, Random, Entropy, Margin, Annotator, CoreSet, Badge, Bgadl, Redal, Lidal, Ssdr, Basal, Milan, Sqn]
