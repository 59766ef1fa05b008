# Glioblastoma or lower-grade glioma? Decuyper et al. 2018: an ImageNet VGG-11's features, and a random forest.
method: forest
data:
  demo: grades
  classes:
    LGG: []
    GBM: [HGG, glioblastoma]
  positive: GBM
  modalities: [t1ce]
  val: 0
  test: 0.2
model:
  encoder: vgg11
forest:
  features: cnn
  cnn_method: 1 # The largest tumour slice, cropped. Method 4 predicts with no mask.
