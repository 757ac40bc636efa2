title: Gao et al. on iWildCam
about: The paper's settings. Methods whose values were never published are tuned first, by the search of its Table 2.
seeds: 5
trials: 10
model: resnet50.tv_in1k
pretrained: true
epochs: 15
batch_size: 24
schedule: constant
each_epoch: true
datasets: [iwildcam]
methods:
  erm: {lr: 1.2352813e-5}
  copy_paste_same_y: {lr: 3.4904552e-5, p: 0.5682688}
  copy_paste_all: {lr: 3.4904552e-5, p: 0.5682688}
  foreground_only: {tune: true}
  randaugment: {tune: true}
  cutout: {tune: true}
  mixup: {tune: true}
  cutmix: {tune: true}
  lisa: {tune: true}
  # lr is the featurizer's rate. The classifier's is ten times that.
  cdan: {lr: 3.2740836e-6, discriminator_lr: 9.3644808e-5, penalty: 0.5454949}
slurm: {minutes: 720, memory_gb: 32, gpus: 1, cpus: 8}
