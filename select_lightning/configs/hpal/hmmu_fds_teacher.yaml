# HPAL's ablation: the whole method.
model:
  mean_teacher: true
query:
  strategy:
    class_path: Hpal
    init_args:
      suppress: true
