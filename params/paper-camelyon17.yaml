title: Gao et al. on Camelyon17
about: The paper's settings, and the authors' published values for DANN.
seeds: 10
model: densenet121
epochs: 10
batch_size: 168
optimizer: sgd
lr: 0.0030693212138627936
momentum: 0.9
weight_decay: 0.01
schedule: constant
each_epoch: true
p: 1
datasets: [camelyon17]
methods:
  erm: {seeds: 50}
  stain_jitter: {sigma: 0.1}
  randaugment: {k: 2}
  cutout:
  mixup: {alpha: 0.2}
  cutmix: {alpha: 0.5}
  lisa: {mix: cutmix}
  dann: {discriminator_lr: 0.0019750, penalty: 0.0126675}
slurm: {minutes: 240, memory_gb: 24, gpus: 1, cpus: 4}
