# SELECT's stage 1 against four other ways to keep 200 voxels, on SemanticPOSS.
run_dir: runs/tables/stage_one
compare:
  base: [poss.yaml, author_code.yaml]
  variations:
    variance: {query: {strategy: {class_path: Select, init_args: {subset_by: variance}}}}
    random: {query: {strategy: {class_path: Select, init_args: {subset_by: random}}}}
    kmeans: {query: {strategy: {class_path: Select, init_args: {subset_by: kmeans}}}}
    kmeans++: {query: {strategy: {class_path: Select, init_args: {subset_by: kmeans++}}}}
    gmm: {query: {strategy: {class_path: Select, init_args: {subset_by: gmm}}}}
model:
  backbone: MinkNet
