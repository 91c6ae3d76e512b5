# HPAL's parts, added one by one, on S3DIS at 0.1 %.
run_dir: runs/tables/hpal_ablation
compare:
  base: [s3dis.yaml]
  variations:
    Random: hpal/random.yaml
    HMMU: hpal/hmmu.yaml
    HMMU-FDS: hpal/hmmu_fds.yaml
    HMMU-FDS-teacher: hpal/hmmu_fds_teacher.yaml
