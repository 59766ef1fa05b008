# Does the scan predict this label? For a mutation, a grade or a response, from one modality or several. Each label is a
# class. A frozen DINOv2 encoder finds what is unusual for its place in the head, and every class is scored alike from
# that. Needs no masks.
data:
  demo: grades
  positive: "*"
  val: 0
  test: 0.2
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  depths: [6, 8]
  head: atlas
  learning_rate: 0.002
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 3
