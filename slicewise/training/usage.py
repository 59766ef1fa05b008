"""Which settings a command and a recipe have a use for, so that no flag is ignored in silence."""

from fnmatch import fnmatch

from slicewise.training.recipe import SHARED, Recipe

RUN = "config out ckpt_path report wandb wandb_also plugin trainer.accelerator trainer.devices trainer.num_nodes"
COHORT = "data.root data.demo data.label_column data.mask_scheme data.skip_failed"
LABELS = "data.classes data.exclude data.positive data.shuffle_labels data.by data.covariates data.review"
SPLIT = "seed_everything method data.val data.test data.on_leak data.allow_leaks data.modalities data.plane"
SLICES = "data.size data.pixels data.max_slices data.bias_correction"
VARYING = "data.vary_scanner data.incidental_findings"
# The settings that each kind of run can use at all.
USES = {
    "own cases": f"{RUN} data.by data.review data.skip_failed".removeprefix("config"),
    "another cohort": f"{RUN} {COHORT} data.classes data.exclude data.by data.review data.separate_ids",
    "adapt": f"out ckpt_path report plugin seed_everything {COHORT} data.classes data.exclude data.by data.review "
    "data.separate_ids model.sensitivity",
    "network": f"{RUN} seed_everything method folds repeats sweep data.* model.* autoencoder.* trainer.*",
    "autoencoder": f"{RUN} {COHORT} {SPLIT} {SLICES} data.normalisation data.align data.augment data.num_workers "
    "autoencoder.* trainer.*",
    "forest": f"{RUN} {COHORT} {LABELS} {SPLIT} {SLICES} folds repeats sweep forest.* model.{' model.'.join(SHARED)} "
    "data.separate_ids",
}


def is_among(key: str, patterns: str) -> bool:
    """Whether a dotted name matches one of some patterns, which spaces separate."""
    return any(fnmatch(key, pattern) for pattern in patterns.split())


def unused_by(recipe: Recipe, key: str, command: str = "fit") -> str | None:
    """Why a setting has no effect, given the recipe's method and its other settings. None if it has one."""
    config, data, network = recipe.config, recipe.data, recipe.method == "network"
    dense, tuned, cnn = config.model.encoder == "autoencoder", config.model.finetune, config.forest.features == "cnn"
    named, outlines, shared = config.autoencoder.weights, config.forest.outlines, dense and config.model.finetune_epochs
    reasons = [
        (not is_among(key, USES[recipe.method]), "*", f"the method is {recipe.method}"),
        (network and not dense, "autoencoder.*", "the encoder is no autoencoder"),
        (network and named and key != "autoencoder.weights", "autoencoder.*", "the autoencoder is trained already"),
        (not network, "autoencoder.epochs", "an autoencoder alone trains for --trainer.max_epochs"),
        (dense, "model.depths model.encoder_learning_rate", "the encoder is the autoencoder"),
        (config.model.head not in ("patches", "lesions", "atlas"), "model.decoder", "only our patch heads have one"),
        (network and tuned, "model.inner_folds data.copies", "the encoder is fine-tuned"),
        (tuned or not dense, "model.finetune_epochs", "it is for an autoencoder that is then frozen"),
        (network and shared, "model.inner_folds", "the encoder knows their labels"),
        (not tuned, "model.encoder_learning_rate", "the encoder is frozen"),
        (cnn, "forest.bins forest.normalisation forest.voxel_mm", "the features are a CNN's"),
        (not network and not cnn, "forest.cnn_method model.encoder model.weights", "the features are radiomic"),
        (outlines, "data.mask_scheme", "outlines take the place of the masks"),
        (not (named or outlines), "data.separate_ids", "no trained model is named"),
        (command == "crossval" and not config.repeats, "data.test", "the folds decide which cases are tested"),
        (not data.augment, f"data.copies {VARYING}", "--data.augment is false"),
        (not (tuned or data.copies or shared), VARYING, "--data.copies is 0"),
        (data.size, "data.pixels", "--data.size is given"),
        (data.root, "data.demo", "--data.root is given"),
    ]
    return next((reason for holds, patterns, reason in reasons if holds and is_among(key, patterns)), None)
