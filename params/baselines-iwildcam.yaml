title: Irie et al. on iWildCam
about: >-
  ERM with the paper's settings, and the four domain methods with WILDS's or, for Fish, its authors'. Every run validates
  each 1,000 steps and at each epoch's end, so one record gives both of the paper's rows.
seeds: 3
model: resnet50.tv_in1k
pretrained: true
epochs: 12
batch_size: 16
lr: 3e-5
schedule: constant
validate_every: 1000
within_epoch: val  # The paper's rules select on OOD validation alone.
datasets: [iwildcam]
methods:
  erm: {within_epoch: all}  # The correlation of validation with test needs both at every checkpoint.
  coral:
  irm:
  group_dro:
  # Its authors train for 18 epochs of 8,114 steps, after the warm-up's 24,000.
  fish: {lr: 1e-4, optimizer: amsgrad, steps: 170052}
slurm: {minutes: 720, memory_gb: 32, gpus: 1, cpus: 8}
