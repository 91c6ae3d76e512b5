# SELECT's stages, alone and together, on SemanticPOSS.
run_dir: runs/tables/stages
compare:
  base: [poss.yaml, author_code.yaml]
  variations:
    none: {query: {strategy: {class_path: Select, init_args: {stages: []}}}}
    stages-1: {query: {strategy: {class_path: Select, init_args: {stages: [1]}}}}
    stages-2: {query: {strategy: {class_path: Select, init_args: {stages: [2]}}}}
    stages-3: {query: {strategy: {class_path: Select, init_args: {stages: [3]}}}}
    stages-1-2: {query: {strategy: {class_path: Select, init_args: {stages: [1, 2]}}}}
    stages-1-3: {query: {strategy: {class_path: Select, init_args: {stages: [1, 3]}}}}
    stages-2-3: {query: {strategy: {class_path: Select, init_args: {stages: [2, 3]}}}}
    stages-1-2-3: {query: {strategy: {class_path: Select, init_args: {stages: [1, 2, 3]}}}}
model:
  backbone: MinkNet
