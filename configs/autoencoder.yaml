# The DenseNet autoencoder alone. It needs no labels. Other recipes name its model.ckpt with --autoencoder.weights.
method: autoencoder
data:
  val: 0.1
  test: 0
trainer:
  max_epochs: 20
