title: Irie et al. on FMoW
about: ERM with the paper's batches and rates, and the four domain methods with WILDS's settings or, for Fish, its authors'.
seeds: 3
model: densenet121.tv_in1k
pretrained: true
epochs: 50
batch_size: 64
lr: 1e-4
schedule: constant
lr_decay: 0.96
validate_every: 1000
within_epoch: val  # The paper's rules select on OOD validation alone.
datasets: [fmow]
methods:
  erm:
    decay_at: validation  # As the authors' code does. `--set decay_at=epoch` decays once an epoch.
    variants:
      batch 64:
      batch 32: {batch_size: 32}
      batch 20: {batch_size: 20}
      + higher lr: {batch_size: 20, lr: 3e-4, validate_every: 200}
  coral:
  irm:
  group_dro:
  fish: {lr_decay: 1}  # Its authors' rate does not decay.
slurm: {minutes: 720, memory_gb: 32, gpus: 1, cpus: 8}
