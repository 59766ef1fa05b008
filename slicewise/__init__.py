"""Train and apply classifiers of brain MRI. For research, not diagnosis."""
