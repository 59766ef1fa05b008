"""From a scan's features to its logits. A new head is one file and a line in `HEADS`."""

from typing import Literal

from slicewise.networks.heads.atlas import AtlasHead
from slicewise.networks.heads.base import Head
from slicewise.networks.heads.dense import DenseNetHead
from slicewise.networks.heads.lesions import LesionHead
from slicewise.networks.heads.patches import PatchHead
from slicewise.networks.heads.recurrent import LSTMHead, RNNHead

HeadName = Literal["rnn", "lstm", "densenet", "patches", "lesions", "atlas"]
HEADS: dict[str, type[Head]] = {
    "rnn": RNNHead,
    "lstm": LSTMHead,
    "densenet": DenseNetHead,
    "patches": PatchHead,
    "lesions": LesionHead,
    "atlas": AtlasHead,
}
