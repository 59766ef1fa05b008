# Is there a tumour, and where? A frozen DINOv2 encoder and a head that learns where to look. Needs no masks.
data:
  classes:
    normal: [healthy, control, "no", notumor, no_tumor, no tumor, notumour, no_tumour, no tumour, negative, "0"]
    tumour: ["*"]
  positive: tumour
  val: 0
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  depths: [6, 8]
  head: lesions
  learning_rate: 0.002
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 3
