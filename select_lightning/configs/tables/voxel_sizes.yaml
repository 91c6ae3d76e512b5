# The size of SELECT's query voxel, on SemanticPOSS.
run_dir: runs/tables/voxel_sizes
compare:
  base: [poss.yaml, author_code.yaml]
  variations:
    0.05m: {query: {voxel_size: 0.05}}
    0.25m: {query: {voxel_size: 0.25}}
    0.5m: {query: {voxel_size: 0.5}}
    0.75m: {query: {voxel_size: 0.75}}
model:
  backbone: MinkNet
