# Zhou et al.'s 100-point grid for typing, as they ran it: on the codes of an autoencoder that has seen no label.
# Run it with `slicewise sweep sweeps/paper/typing.yaml --data.root COHORT`, or with `wandb sweep` and its agent.
name: paper-typing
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
  # Frozen, the autoencoder has to learn for longer than one that is fine-tuned afterwards.
  - --autoencoder.epochs=30
  - --data.batch_size=32
  - --data.copies=4
  - --model.finetune=false
  - --model.mirror=false
  - --model.settling=0
  - --model.inner_folds=3
  - --trainer.max_epochs=15
  - --trainer.check_val_every_n_epoch=3
  - ${args}
