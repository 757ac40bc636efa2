title: Targeted augmentations on two simulators
about: >-
  Do Copy-Paste and stain jitter help on unseen cameras and hospitals? The images are simulated, so this shows the
  mechanism and is no evidence for the papers.
seeds: 3
lr: 3e-3
evaluations: 2
datasets:
  sim-cameras: {steps: 400}
  sim-hospitals: {steps: 200, methods: [colour_jitter]}
methods: [erm, flip, copy_paste_same_y, copy_paste_all, foreground_only, stain_jitter]
