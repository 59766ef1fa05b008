# Which kind of tumour? A frozen DINOv2 encoder and a head that learns where to look. Needs no masks.
data:
  exclude: [normal, healthy, control, notumor, no_tumor, no tumor, notumour, no_tumour, no tumour]
  val: 0
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  depths: [8, 10, 12]
  head: lesions
  mirror: true
  learning_rate: 0.001
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 10
