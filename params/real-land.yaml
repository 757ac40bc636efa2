title: Small batches and haze in fifteen new countries
about: >-
  Land use in EuroSAT, split by country. A small network is trained from scratch. The rate decays once an epoch, and ends at
  0.13 of its start, as on FMoW. Every method has two trials, and the validation countries choose between them and among
  the ends of epochs. Haze is ours, and in neither paper.
seeds: 5
epochs: 640  # The cap, which cost sets. The decay and the equal steps follow from it.
batch_size: 64
batches_at_once: 32
lr: 1e-3
schedule: constant
lr_decay: 0.99682
precision: bfloat16
each_epoch: true
within_epoch: val
select: val:worst_region_accuracy@epoch
datasets: [eurosat]
methods:
  erm:
    search: &decay {weight_decay: [0, 1e-4]}  # Not the rate, which is what the variants compare.
    variants:
      batch 64: {validate_every: 54}  # Four times an epoch.
      + higher lr: {batch_size: 20, lr: 3e-3}
      # As many steps as "+ higher lr" takes. It validates, and its rate decays, after the same steps too.
      batch 64, equal steps: {steps: 440960, each_epoch: false, evaluations: 640, decay_at: validation, select: "val:worst_region_accuracy"}
  haze: {search: {sigma: [0.15, 0.3]}}
  colour_jitter: {search: {strength: [0.2, 0.4]}}
  flip: {search: *decay}
  randaugment: {search: {k: [1, 2]}}
  cutout: {search: {p: [0.5, 1]}}
  mixup: {search: {alpha: [0.2, 0.4]}}
  cutmix: {search: {alpha: [0.5, 1]}}
  lisa: {search: {mix: [mixup, cutmix]}}
  cdan: {search: {penalty: [0.1, 0.5454949]}}
  fish: {search: {meta_lr: [0.5, 2.5]}, lr_decay: 1}  # It keeps a tenth or a half, and its rate stays, as its authors'.
  erm_domain_by_domain: {search: *decay, lr_decay: 1}
  erm_by_domain: {search: *decay}
