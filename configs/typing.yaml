# Which kind of tumour? Zhou et al. 2018: a DenseNet autoencoder, then an LSTM on the slices' codes.
data:
  exclude: [normal, healthy, control, notumor, no_tumor, no tumor, notumour, no_tumour, no tumour]
model:
  head: lstm
  finetune: true
  mirror: true
  settling: 0.6
trainer:
  max_epochs: 40
