title: Does Copy-Paste do better if it moves and rescales the animal?
about: The settings and the searches are those of the study real-cameras-probe.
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
  erm: {search: {weight_decay: [0.01, 0.03, 0.1, 0.3]}}
  flip: {search: &views {weight_decay: [0.03, 0.1], views: [1, 2]}}
  copy_paste_same_y: {search: *views}
  moving_paste:
    augmentation: "moving_paste.py:MovingPaste"
    needs: [foregrounds, backgrounds]
    control: flip
    p: 0.5682688  # As for the other two.
    search: *views
