"""What the report says of how a network learned."""

from experiments.learners.autoencoder import autoencoder_methods
from experiments.stages import Stages
from slicewise.imaging.preprocessing import Preprocessing
from slicewise.networks.classifier import AUTOENCODER

HEADS = {
    "rnn": "a vanilla RNN (128 units) over the slices' codes, classified from its last state",
    "lstm": "an LSTM (128 units) over the slices' codes, classified from its last state",
    "densenet": "a second DenseNet on the slices' codes, stacked into an image",
    "patches": "a score for every patch in its neighbours' context, with the mean of the top few as the scan's",
    "lesions": "a score for every patch, weighted by how much it looks like the synthetic lesions that were painted "
    "into copies of the training scans, plus the mean of the top few of a second score",
    "atlas": "a linear layer on the patches least like the training scans' mean features at the same place",
}
SINGLE_IMAGE = {"rnn": "19 zero images", "lstm": "19 zero images", "densenet": "19 copies of itself"}
NORMALISATIONS = {"median": "median tissue", "percentile": "99th percentile", "whitestripe": "white stripe"}


def network_methods(stages: Stages, shape: Preprocessing) -> str:
    """From preprocessing to the choice of the epoch."""
    recipe, model, data = stages.recipe, stages.recipe.model, stages.recipe.data
    members = 1 if model.finetune else model.inner_folds
    single = shape.max_slices == 1
    cut = f", read after block {' and '.join(map(str, model.depths))}" if model.depths else ""
    tuned = f"its last {model.finetune_blocks} blocks were" if model.finetune_blocks else "it was"
    changes = "mirrored, turned, shifted, scaled and brightened at random"
    sentences = [
        f"Each scan ({', '.join(shape.modalities)}) was reoriented to RAS, "
        + "rigidly aligned to the first modality, " * (shape.align and len(shape.modalities) > 1)
        + "corrected for bias with N4, " * shape.bias_correction
        + f"cropped to the head, scaled by its {NORMALISATIONS[shape.normalisation]} and resampled to "
        + ("" if single else f"at most {shape.max_slices} {shape.plane} slices of ")
        + f"{shape.size[0]} x {shape.size[1]} pixels.",
        autoencoder_methods(recipe)
        if model.encoder == AUTOENCODER
        else f"The encoder was the pretrained network {model.encoder} from timm{cut}.",
        f"Then {tuned} fine-tuned with the head." if model.finetune else "The encoder was then frozen.",
        f"The head was {HEADS[model.head]}.",
        f"A single image came after {SINGLE_IMAGE[model.head]}." if single and model.head in SINGLE_IMAGE else "",
        "Every scan was also seen mirrored, and the two answers were averaged." if model.mirror else "",
        f"A second head judged enlarged crops of up to {model.second_look} slices around the first one's evidence, "
        "and their logits were added."
        if model.second_look
        else "",
        f"Training used case labels alone and a class-balanced cross-entropy (label smoothing "
        f"{model.label_smoothing:g}), for at most {recipe.config.trainer.max_epochs} epochs (Adam, peak learning rate "
        f"{model.learning_rate:g}, weight decay {model.weight_decay:g}, dropout {model.dropout:g}, batches of "
        f"{data.batch_size_for(shape.max_slices)}).",
        "An auxiliary loss asked each scan's most telling slices to show its class."
        if model.finetune and not single and model.head in SINGLE_IMAGE
        else "",
        f"Training scans were {changes}." if data.augment and model.finetune else "",
        f"Each training scan had {data.copies} copies, {changes}."
        if data.augment and data.copies and not model.finetune
        else "",
        f"Up to {members} heads each left out one inner fold of the training patients, and the model is their mean. "
        "Their out-of-fold answers, with any validation cases, chose the epoch and fitted the calibration."
        if members > 1
        else "The validation cases chose the epoch and fitted the calibration.",
    ]
    return " ".join(filter(None, sentences))
