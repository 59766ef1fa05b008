# Which kind of tumour? A frozen DINOv2 encoder and a head that scores every patch. Needs no masks.
data:
  exclude: [normal, healthy, control, notumor, no_tumor, no tumor, notumour, no_tumour, no tumour]
  val: 0
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  depths: [8, 10, 12]
  head: patches
  mirror: true
  learning_rate: 0.001
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 4
