from slicewise.inference.features import weights_digest
from slicewise.lightning_modules import Autoencoder, SequenceClassifier
from tests.lightning_modules.test_trainer import cohort, trainer


def test_a_stock_trainer_fine_tunes_a_copy_of_the_encoder_and_then_freezes_it(phantoms, tmp_path):
    autoencoder, data = Autoencoder(slices_per_epoch=32, growth=2), cohort(phantoms)
    trainer(max_epochs=1).fit(autoencoder, data)
    before = weights_digest(autoencoder.network.encoder.state_dict())
    module, fitting = SequenceClassifier(autoencoder=autoencoder, head="rnn", finetune_epochs=2), trainer(max_epochs=1)
    fitting.fit(module, data)
    assert [point["stage"] for point in module.result.curves] == ["autoencoder", "encoder", "encoder", "head"]
    assert module.result.held_out == [case.id for case in data.split.val]
    used = weights_digest(module.network.encoder.state_dict())
    assert used == weights_digest(module.shared_encoder["encoder"]) != before
    assert weights_digest(autoencoder.network.encoder.state_dict()) == before

    fitting.save_checkpoint(tmp_path / "last.ckpt")
    loaded = SequenceClassifier.load_from_checkpoint(tmp_path / "last.ckpt")
    trainer().validate(loaded, data, verbose=False)
    assert loaded.result.logits.allclose(module.result.logits)
