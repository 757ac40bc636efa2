title: Stain jitter at twelve real hospitals
about: >-
  Three types of cell in breast tissue, in four folds of hospitals, so that each hospital is tested once. Every method
  has two trials in each fold, and that fold's validation hospitals choose between them. The last step counts.
  Noisy Student and SwAV also see half of the test patients without labels, and are scored on the other half, by turns.
seeds: 5
folds: 4
size: 48
steps: 16000  # Chosen on validation: doubling it moves neither ERM nor RandAugment by more than its noise.
batch_size: 64
optimizer: adamw
lr: 3e-3
weight_decay: 0.01
schedule: one_cycle
precision: bfloat16  # So that runs from several machines make one study.
evaluations: 4
select: last
datasets: [brca-m2c]
methods:
  erm:
    search: {lr: [1e-3, 3e-3]}
    variants:
      default:
      short: {steps: 1000}  # ERM's best length on validation, to show how much of a gain is only its overfitting.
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
  swav:
    search: {lr: [1e-3, 3e-3]}
    # Two crops of 192 images cost as much as six of 64, with which the loss stays at chance.
    crops: 2
    pretrain_batch_size: 192
    pretrain_steps: 38400  # The cap, which cost sets. Its probe still gains on validation.
