title: Both papers on three simulators
about: >-
  The papers' methods and their controls, untuned, with one budget for each dataset. The images are simulated, so this shows
  mechanisms and is no evidence for the papers.
seeds: 3
lr: 3e-3
datasets:
  # ERM also validates within epochs, for Irie et al.'s claims. The study's own rule looks at the ends of
  # epochs alone, so every method has as many checkpoints to choose from.
  sim-cameras:
    epochs: 12
    each_epoch: true
    select: val:macro_f1@epoch
    methods:
      erm: {validate_every: 22}
      fish: {meta_lr: 5}
      swav: {pretrain_lr: 0.5}  # The published rate is for runs a thousand times as long.
  sim-hospitals:
    steps: 400
    methods:
      colour_jitter:
      stain_norm:
      swav: {crops: 2, pretrain_batch_size: 192, pretrain_steps: 1200}  # In 400 steps its loss stays at chance.
  sim-land:
    epochs: 10
    batch_size: 64
    lr: 1e-3
    schedule: constant
    lr_decay: 0.96
    each_epoch: true
    within_epoch: validation
    select: val:worst_region_accuracy@epoch
    methods:
      haze:
      colour_jitter:
      fish: {meta_lr: 2.5}
      erm:
        variants:
          batch 64: {validate_every: 10}
          batch 32: {batch_size: 32, validate_every: 20}
          batch 20: {batch_size: 20, validate_every: 30}
          + higher lr: {batch_size: 20, validate_every: 30, lr: 3e-3}
          # As many steps as "+ higher lr" takes, and the same decay by the end.
          batch 64, equal steps: {steps: 880, lr_decay: 0.987, validate_every: 10}
methods:
  erm:
  flip:
  copy_paste_same_y:
  copy_paste_all:
  foreground_only:
  stain_jitter:
  randaugment:
  cutout:
  mixup:
  cutmix:
  lisa:
  dann:
  cdan:
  coral:
  irm:
  erm_by_domain:
  group_dro:
  erm_balanced:
  fish: {meta_lr: 1.5}  # On each dataset it keeps half. The published 0.01 is for runs a hundred times as long.
  erm_domain_by_domain:
  noisy_student:
  swav:
