# Glioblastoma or lower-grade glioma? Decuyper et al. 2018: 1035 radiomic features of five regions, and a random forest.
method: forest
data:
  demo: grades
  classes:
    LGG: []
    GBM: [HGG, glioblastoma]
  positive: GBM
  modalities: [t1ce]
  bias_correction: true
  val: 0
  test: 0.2
forest:
  features: radiomics
