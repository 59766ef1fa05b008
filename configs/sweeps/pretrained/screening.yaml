# Twelve points around the settings of pretrained/screening.yaml, on its encoder's cached features.
# Run it with `slicewise sweep sweeps/pretrained/screening.yaml --data.root COHORT`, or with `wandb sweep` and its agent.
name: pretrained-screening
program: slicewise
method: grid
metric:
  name: val_loss
  goal: minimize
parameters:
  model.learning_rate:
    values: [0.0013, 0.004, 0.012]
  model.dropout:
    values: [0, 0.2]
  model.weight_decay:
    values: [0.001, 0.01]
command:
  - ${env}
  - ${program}
  - fit
  - --config=configs/pretrained/screening.yaml
  # The agent fills this in on its own machine, so that the path is not uploaded with the file.
  - --data.root=${envvar:SLICEWISE_COHORT}
  - ${args}
