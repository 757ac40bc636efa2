title: Copy-Paste on 117 real cameras, with fine-tuning
about: >-
  Night frames from Caltech Camera Traps, in three folds of cameras, so that each frame is tested once. The later half of
  a small pretrained network is fine-tuned. Every method has the same untuned settings, small enough for two cores. Crop is
  not in the paper: it classifies the box. Like Foreground Only it uses the boxes at test time, and over half of them were
  drawn by people, which flatters both. Training is brief, and is not shown to have converged, so a longer study may find otherwise.
  Noisy Student and SwAV also see half of the test frames without labels, and are scored on the other half, by turns.
  Their training is far shorter than the published one, so a lead over them says little about their published scores.
seeds: 3
folds: 3
model: mobilenetv3_small_100.lamb_in1k
pretrained: true
frozen: 0.5
size: 160x112
epochs: 6
batch_size: 24
optimizer: adamw
lr: 1e-3
weight_decay: 0.01
schedule: one_cycle
evaluations: 3
datasets: [cct-night]
methods: [erm, flip, copy_paste_same_y, copy_paste_all, foreground_only, randaugment, cutout, mixup, cutmix, lisa, cdan,
  erm_by_domain, noisy_student, swav, crop]
