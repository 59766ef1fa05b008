# pytorch_lightning==2.6.6
seed_everything: 0
method: network
folds: null
repeats: null
report: false
sweep: null
data:
  root: null
  demo: tumours
  label_column: null
  classes:
    normal:
    - healthy
    - control
    - controls
    - healthy control
    - healthy controls
    - HC
    - no tumour
    - no tumor
    - non tumour
    - non tumor
    - tumour free
    - tumor free
    - 'no'
    - negative
    - 'false'
    - '0'
    tumour:
    - tumor
    - tumours
    - tumors
    - brain tumour
    - brain tumor
    - 'yes'
    - positive
    - 'true'
    - '1'
    - glioma
    - gliomas
    - glioma tumour
    - glioma tumor
    - glioblastoma
    - GBM
    - HGG
    - LGG
    - astrocytoma
    - oligodendroglioma
    - meningioma
    - meningiomas
    - meningioma tumour
    - meningioma tumor
    - ependymoma
    - medulloblastoma
    - pituitary
    - pituitary tumour
    - pituitary tumor
    - pituitary adenoma
    - schwannoma
    - vestibular schwannoma
    - acoustic neuroma
    - metastasis
    - metastases
    - brain metastasis
    - brain metastases
    - mets
  exclude: []
  positive: tumour
  modalities: null
  mask_scheme: null
  val: 0.14
  test: 0.14
  skip_failed: false
  on_leak: refuse
  allow_leaks: false
  separate_ids: false
  shuffle_labels: false
  by: []
  covariates: []
  review: null
  plane: axial
  size:
  - 64
  - 64
  pixels: null
  max_slices: 6
  normalisation: median
  bias_correction: false
  align: false
  augment: true
  transform: null
  vary_scanner: true
  incidental_findings: true
  copies: 1
  modality_dropout: 0.1
  batch_size: null
  num_workers: null
model:
  encoder: autoencoder
  weights: null
  depths: null
  finetune: false
  finetune_blocks: null
  finetune_epochs: 0
  head: patches
  mirror: false
  second_look: 0
  decoder: true
  inner_folds: 2
  learning_rate: 0.002
  encoder_learning_rate: 5.0e-05
  dropout: 0.0
  weight_decay: 0.0001
  label_smoothing: 0.1
  patience: 30
  settling: 0.6
  sensitivity: null
autoencoder:
  weights: null
  growth: 2
  epochs: 1
  slices_per_epoch: 64
  batch_size: 32
  learning_rate: 0.004
  dropout: 0.0
  weight_decay: 0.0
  patience: 10
forest:
  features: radiomics
  cnn_method: 1
  outlines: null
  outline_modality: null
  trees: 200
  inner_trees: null
  unit_norm: true
  bins: 64
  normalisation: whitestripe
  voxel_mm: null
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: false
  callbacks: null
  fast_dev_run: false
  max_epochs: 6
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
