# HPAL's ablation: hierarchical margins alone.
model:
  mean_teacher: false
query:
  strategy:
    class_path: Hpal
    init_args:
      suppress: false
