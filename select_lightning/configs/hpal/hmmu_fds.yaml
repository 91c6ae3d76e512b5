# HPAL's ablation: hierarchical margins and suppression.
model:
  mean_teacher: false
query:
  strategy:
    class_path: Hpal
    init_args:
      suppress: true
