title: Stain jitter at twelve real hospitals
about: >-
  Three types of cell in breast tissue, in three folds of hospitals, so that each hospital is tested once. Every method
  has two trials in each fold, and that fold's validation hospitals choose between them. The last step counts.
  Training is brief, which holds back the stronger augmentations, so a longer study may find otherwise.
  Noisy Student and SwAV also see half of the test patients without labels, and are scored on the other half, by turns.
  Their training is far shorter than the published one, so a lead over them says little about their published scores.
seeds: 5
size: 32
steps: 400
batch_size: 32
optimizer: adamw
lr: 3e-3
weight_decay: 0.01
schedule: one_cycle
evaluations: 1
select: last
datasets: [brca-m2c]
methods:
  erm: {search: {lr: [1e-3, 3e-3]}}
  stain_jitter: {search: {sigma: [0.05, 0.1]}}
  colour_jitter: {search: {strength: [0.2, 0.4]}}
  stain_norm: {search: {stains_from: [image, group]}}
  flip: {search: {lr: [1e-3, 3e-3]}}
  randaugment: {search: {k: [1, 2]}}
  cutout: {search: {p: [0.5, 1]}}
  mixup: {search: {alpha: [0.2, 0.4]}}
  cutmix: {search: {alpha: [0.5, 1]}}
  lisa: {search: {mix: [mixup, cutmix]}}
  dann: {search: {penalty: [0.0126675, 0.3]}}
  coral: {search: {penalty: [0.1, 1]}}
  irm: {search: {penalty: [1, 10]}}
  erm_by_domain: {search: {lr: [1e-3, 3e-3]}}
  group_dro: {search: {group_lr: [0.001, 0.01]}}
  erm_balanced: {search: {lr: [1e-3, 3e-3]}}
  fish: {search: {meta_lr: [0.3, 1.5]}}  # It keeps a tenth or a half. The published 0.01 is for far longer runs.
  erm_domain_by_domain: {search: {lr: [1e-3, 3e-3]}}
  noisy_student: {search: {teacher: [erm, randaugment]}}
  # The pretraining of long/real-cells.yaml, where it takes the loss away from chance.
  swav: {search: {lr: [1e-3, 3e-3]}, crops: 2, pretrain_batch_size: 192, pretrain_steps: 2400}
