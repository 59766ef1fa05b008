"""What the report says of how a forest learned."""

from experiments.recipe import Recipe
from experiments.study import Study
from slicewise.imaging.tumour_slices import CHOICES
from slicewise.inference.forest_features import ForestFeatures
from slicewise.inference.radiomic_features import RadiomicFeatures
from slicewise.networks.vgg import VGG_NAME

SLICES = {
    "largest": "The {} slice with the most tumour",
    "tumour": "Every {} slice with tumour",
    "all": "Every {} slice",
}


def forest_methods(recipe: Recipe, study: Study, features: ForestFeatures) -> str:
    """From preprocessing to the answers that set the threshold."""
    forest, folds, count = recipe.forest, recipe.model.inner_folds, len(features.names(study.cases[0]))
    held_out = (
        f"Up to {folds} more forests of {forest.trees_inside} trees each left out one inner fold of the training "
        "patients. Their out-of-fold answers, with any validation cases,"
        if folds > 1
        else "The validation cases"
    )
    sentences = [
        f"Each scan ({study.preprocessing.modalities[0]}) was reoriented to RAS"
        + " and corrected for bias with N4" * recipe.data.bias_correction
        + ".",
        _radiomics(features, count) if isinstance(features, RadiomicFeatures) else _cnn(recipe, count),
        "Each feature vector was scaled to unit norm." * forest.unit_norm,
        f"A random forest of {forest.trees} trees (scikit-learn) learned from the features that varied among the "
        "training patients.",
        _slice_classes(recipe, study) if forest.by_slice else "",
        f"{held_out} fitted the calibration.",
    ]
    return " ".join(filter(None, sentences))


def _radiomics(features: RadiomicFeatures, count: int) -> str:
    settings, parts = features.settings, ", its core, enhancing tumour, necrosis and oedema"
    return (
        "It was normalised with WhiteStripe. " * (settings.normalisation == "whitestripe")
        + (f"It was resampled to {settings.voxel_mm:g} mm voxels. " if settings.voxel_mm else "")
        + f"{count} radiomic features (histogram, shape, GLCM, GLRLM, NGTDM and GLSZM, with {settings.bins} grey "
        + f"levels) described the whole tumour{parts * (features.scheme != 'binary')}, as the masks gave them."
    )


def _cnn(recipe: Recipe, count: int) -> str:
    choice, name = CHOICES[recipe.forest.cnn_method], recipe.model.encoder
    weights = "weights from a local file" if recipe.model.weights else "its published weights"
    layer = "first fully connected layer, after the ReLU," if VGG_NAME.fullmatch(name) else "last hidden layer"
    return (
        f"{SLICES[choice.slices].format(recipe.data.plane)} was scaled to [0, 1], "
        + "cropped to its tumour's bounding box, " * choice.cropped
        + "resized to 224 x 224 (bilinear), put in the red channel and normalised with ImageNet's mean and SD "
        + f"(method {recipe.forest.cnn_method} of Decuyper et al. 2018). "
        + f"The {layer} of {name}, with {weights}, gave {count} features."
    )


def _slice_classes(recipe: Recipe, study: Study) -> str:
    positive, all_slices = study.task.positive, CHOICES[recipe.forest.cnn_method].slices == "all"
    divided = positive is not None and any(case.mask_scheme not in (None, "binary") for case in study.cases)
    return (
        "A training slice had its case's class. "
        + f"{positive} slices whose mask showed only oedema were a class of their own. " * divided
        + "Slices with no tumour in their mask were a class of their own, and test cases' masks were not used. "
        * all_slices
        + "A case's score was the mean of its slices' probabilities"
        + (f", with the two {positive} classes added." if divided else ".")
    )
