# Zhou et al.'s 100-point grid for typing, on the codes of one fine-tuned encoder. paper/ has their own protocol.
# Run it with `slicewise sweep sweeps/typing.yaml --data.root COHORT`, or with `wandb sweep` and `wandb agent`.
name: typing
program: slicewise
method: grid
metric:
  name: val_loss
  goal: minimize
parameters:
  # Written out in full, because W&B reads 1e-5 as text.
  model.learning_rate:
    values: [0.1, 0.01, 0.001, 0.0001, 0.00001]
  model.dropout:
    values: [0, 0.05, 0.1, 0.15, 0.2]
  model.weight_decay:
    values: [0.01, 0.001, 0.0001, 0.00001]
command:
  - ${env}
  - ${program}
  - fit
  - --config=configs/typing.yaml
  # The agent fills this in on its own machine, so that the path is not uploaded with the file.
  - --data.root=${envvar:SLICEWISE_COHORT}
  # The encoder learns the training cases' labels once. Each trial trains only a head, on its cached codes.
  - --model.finetune=false
  - --model.finetune_epochs=40
  - --data.batch_size=32
  - --data.copies=4
  - --trainer.max_epochs=4
  - --trainer.check_val_every_n_epoch=2
  - ${args}
