title: Do targeted augmentations help on real images?
about: >-
  A short form of the studies real-cells and real-cameras-probe, with every baseline. It has fewer seeds, fewer steps,
  smaller frames and no tuning, so its scores are lower and its intervals wider than theirs.
seeds: 3
lr: 3e-3
evaluations: 1
select: last
datasets:
  brca-m2c:
    size: 32
    steps: 150
    optimizer: adamw
    weight_decay: 0.01
    schedule: one_cycle
    methods: [stain_jitter, colour_jitter, dann]
  cct-night:
    folds: 3
    model: vit_small_patch14_dinov2.lvd142m
    pretrained: true
    probe: true
    views: 1
    size: 140x112
    steps: 300
    batch_size: 64
    weight_decay: 0.03
    methods:
      copy_paste_same_y:
      flip:
      cdan: {lr: 3e-4}  # Its head trains at ten times lr.
      crop:
methods: [erm, randaugment, cutout, mixup, cutmix, lisa]
