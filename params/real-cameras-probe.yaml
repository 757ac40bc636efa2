title: Copy-Paste on 117 real cameras, with a frozen backbone
about: >-
  Night frames from Caltech Camera Traps, in three folds of cameras, so that each frame is tested once. A linear head is
  trained on frozen DINOv2 features; CDAN and its control also train one small layer. Every method has four trials in each
  fold, and that fold's validation cameras choose between them. All seeds share the augmented copies. Crop is not in the
  paper: it classifies the box. Like Foreground Only it uses the boxes at test time, and over half of them were drawn by
  people, which flatters both.
seeds: 3
folds: 3
model: vit_small_patch14_dinov2.lvd142m
pretrained: true
probe: true
size: 224x168
steps: 300
batch_size: 64
lr: 3e-3
evaluations: 1
select: last
datasets: [cct-night]
methods:
  erm: &plain {search: {weight_decay: [0.01, 0.03, 0.1, 0.3]}}
  flip: &augmented {search: {weight_decay: [0.03, 0.1], views: [1, 2]}}
  copy_paste_same_y: *augmented
  copy_paste_all: *augmented
  foreground_only: *plain
  randaugment: *augmented
  cutout: *augmented
  mixup: *augmented
  cutmix: *augmented
  lisa: *augmented
  # CDAN's head trains at ten times lr.
  cdan: {search: {lr: [3e-4, 3e-3], penalty: [0.1, 0.5454949]}, weight_decay: 0.01}
  erm_by_domain: {search: {lr: [3e-4, 3e-3], weight_decay: [0.01, 0.03]}}
  crop: *plain
