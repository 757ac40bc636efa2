title: Copy-Paste on 117 real cameras, with fine-tuning
about: >-
  Night frames from Caltech Camera Traps at their full size, in three folds of cameras, so that each frame is tested once.
  The later half of a small pretrained network is fine-tuned. Every method has two trials in each fold, and that fold's
  validation cameras choose between them. The last step counts. Crop is not in the paper: it classifies the box. Like
  Foreground Only it uses the boxes at test time, and over half of them were drawn by people, which flatters both.
  Noisy Student and SwAV also see half of the test frames without labels, and are scored on the other half, by turns.
seeds: 3
folds: 3
model: mobilenetv3_small_100.lamb_in1k
frozen: 0.5
size: 384x280
epochs: 24  # Of 6, 12, 24 and 48, the best on validation for both ERM and RandAugment.
batch_size: 24
optimizer: adamw
lr: 1e-3
weight_decay: 0.01
schedule: one_cycle
precision: float32
evaluations: 4
select: last
datasets: [cct-night]
methods:
  erm:
    search: &rate {lr: [3e-4, 1e-3]}  # On validation, 3e-3 did worse than both.
    variants:
      default: {validate_every: 7}  # Three times an epoch, for Irie et al.'s claims.
      # The median window of Crop is a quarter of the frame's side. So this and "small" give it as many pixels.
      enlarged: {size: 768x560}
  copy_paste_same_y: &tuned {search: *rate}
  flip: *tuned
  randaugment: *tuned
  cutout: *tuned
  mixup: *tuned
  cutmix: *tuned
  lisa: *tuned
  cdan: {search: {lr: [1e-4, 1e-3]}}  # Its head trains at ten times lr.
  erm_by_domain: *tuned
  copy_paste_all: *tuned
  foreground_only: *tuned
  crop:
    search: *rate
    variants:
      default:
      small: {size: 192x140}
  noisy_student: *tuned
  swav: {search: *rate, pretrain_steps: 500}  # Its loss has left chance, and its probe no longer moves.
