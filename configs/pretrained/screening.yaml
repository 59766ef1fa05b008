# Is there a tumour, and where? A frozen DINOv2 encoder and a head that learns where to look. Needs no masks.
# It also learns from copies of each scan as other hospitals' scanners and patients might give it.
data:
  classes:
    normal: [healthy, control, controls, healthy control, healthy controls, HC, no tumour, no tumor,
      non tumour, non tumor, tumour free, tumor free, "no", negative, "false", "0"]
    tumour: [tumor, tumours, tumors, brain tumour, brain tumor, "yes", positive, "true", "1",
      glioma, gliomas, glioma tumour, glioma tumor, glioblastoma, GBM, HGG, LGG, astrocytoma, oligodendroglioma,
      meningioma, meningiomas, meningioma tumour, meningioma tumor, ependymoma, medulloblastoma,
      pituitary, pituitary tumour, pituitary tumor, pituitary adenoma, schwannoma, vestibular schwannoma,
      acoustic neuroma, metastasis, metastases, brain metastasis, brain metastases, mets]
  positive: tumour
  val: 0
  vary_scanner: true
  incidental_findings: true
  copies: 6
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  depths: [6, 8]
  head: patches
  learning_rate: 0.004
  weight_decay: 0.001
  settling: 0.8
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 10
