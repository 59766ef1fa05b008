# Is there a tumour? Zhou et al. 2018: a DenseNet autoencoder, then a DenseNet head on the slices' codes.
data:
  classes:
    normal: [healthy, control, "no", notumor, no_tumor, no tumor, notumour, no_tumour, no tumour, negative, "0"]
    tumour: ["*"]
  positive: tumour
model:
  head: densenet
  finetune: true
  mirror: true
  settling: 0.6
trainer:
  max_epochs: 40
