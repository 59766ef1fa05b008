import csv
import re

from slicewise.cohorts.cohort import Case
from slicewise.radiomics import RadiomicsSettings, case_features

# IBSI's tag for each feature of a family, in the order in which we list them. IBSI has no standard deviation.
TAGS = {
    ("histogram_(?!standard).*", "{}"): """stat_energy ih_entropy stat_kurt stat_max stat_mean stat_mad stat_median
        stat_min stat_range stat_rms stat_skew ih_uniformity stat_var""",
    ("shape_.*", "morph_{}"): "comp_1 comp_2 diam sph_dispr sphericity area_mesh av volume",
    ("glcm_.*_d1_mean", "cm_{}_3D_avg"): """joint_max joint_var joint_entr diff_var diff_entr sum_avg sum_var sum_entr
        energy contrast dissimilarity inv_diff inv_diff_norm inv_diff_mom inv_diff_mom_norm inv_var corr auto_corr
        clust_tend clust_shade clust_prom info_corr1 info_corr2""",
    ("glrlm_.*_mean", "rlm_{}_3D_avg"): "glnu rlnu r_perc sre lre lgre srlge lrlge hgre srhge lrhge",
    ("ngtdm_.*_d1", "ngt_{}_3D"): "coarseness contrast busyness complexity",
    ("glszm_.*", "szm_{}_3D"): "glnu zsnu z_perc sze lze lgze szlge lzlge hgze szhge lzhge gl_var zs_var",
}


def test_the_digital_phantom_gives_ibsis_reference_values(real_data):
    folder = real_data / "ibsi"
    with (folder / "reference_values.csv").open(encoding="utf-8") as file:
        reference = {row["tag"]: (float(row["value"]), float(row["tolerance"])) for row in csv.DictReader(file)}
    phantom = Case("phantom", "phantom", None, {"image": folder / "phantom.nii.gz"}, folder / "mask.nii.gz")
    features = case_features(phantom, RadiomicsSettings(bins=6, bias_correction=False, normalisation="none"))

    agrees = {}
    for (pattern, template), tags in TAGS.items():
        names = [name for name in features if re.fullmatch(f"whole_{pattern}", name)]
        for name, tag in zip(names, tags.split(), strict=True):
            value, tolerance = reference[template.format(tag)]
            # A tolerance of 0 means equal to three significant figures.
            agrees[name] = abs(features[name] - value) <= tolerance or float(f"{features[name]:.3g}") == value
    assert len(agrees) == 72
    assert [name for name in agrees if not agrees[name]] == []
