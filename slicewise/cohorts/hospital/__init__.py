"""From a hospital's DICOM export and a sheet of diagnoses to a manifest.

`listing` finds the series, `rules` and `studies` give them their modalities, `sheet` and `joining` add the labels,
and `outputs` writes the tables.
"""
