# Knowledge distillation: the demo's ResNet-20 teaches a network a quarter of its size.
# First run quickstart.yaml, then: TEACHER=$PWD/runs/quickstart dtengine run distill.yaml
base: quickstart.yaml
model: {base_width: 8}
distill: {teacher: "${TEACHER}", temperature: 4, weight: 0.9}
