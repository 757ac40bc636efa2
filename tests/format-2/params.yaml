title: A study in format 2
datasets: [sim-hospitals]
methods: {both: {compose: [stain_jitter, flip], sigma: 0.05}}
seeds: 1
steps: 3
size: 16
probe: true
views: 1
evaluations: 1
refit: true
precision: float32
