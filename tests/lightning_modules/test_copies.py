"""Copies from other hospitals: what a head trains on, and what sets its threshold."""

import numpy as np
import pytest
import torch

from tests.lightning_modules.test_trainer import cohort, small, trainer

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def module(phantoms):
    module = small(head="patches", decoder=False)
    data = cohort(phantoms, max_slices=16, val=0, copies=2, vary_scanner=True, incidental_findings=True)
    trainer(max_epochs=1).fit(module, data)
    return module


def test_training_sees_every_other_slice_and_scoring_sees_all(module):
    inputs, cases = module.batches.inputs, module.batches.cases[:6]
    assert inputs(cases, np.random.default_rng(0))["features"].shape[:2] == (6, 8)
    assert inputs(cases, None)["features"].shape[:2] == (6, 16)


def test_hard_negatives_are_the_normal_training_cases_copies_scored_by_the_member_that_left_them_out(module):
    batches, expected = module.batches, []
    for case, learned in zip(batches.cases, batches.train_mask, strict=True):
        assert case not in module.data.split.test
        for number in (1, 2) * (case.label == "normal"):
            logits = module.readout(torch.tensor(batches.inputs.one(case, number))[None].float()).logits
            expected.append(logits[0, np.flatnonzero(~learned).item(), 1].item())
    assert sorted(module.result.hard_negatives[:, 1].tolist()) == pytest.approx(sorted(expected), abs=1e-4)


def test_only_a_screener_with_varied_copies_has_them(module, monkeypatch):
    assert module.threshold_from_copies
    monkeypatch.setattr(module.data, "copies", 0)
    assert not module.threshold_from_copies
