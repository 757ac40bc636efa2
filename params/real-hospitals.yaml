title: Stain jitter between two real hospitals
about: >-
  Train on one hospital of CAMELYON16 and test on the other, in both directions. There is one training hospital, so
  the methods that need several do not suit. Every method has the same untuned settings, and its last step counts.
seeds: 10
steps: 400
lr: 1e-3
batch_size: 32
select: last
datasets: [radboud-to-utrecht, utrecht-to-radboud]
methods: [erm, flip, stain_jitter, colour_jitter, stain_norm, randaugment, cutout, mixup, cutmix]
