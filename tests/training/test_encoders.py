from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

import captioner
from captioner.cli import main
from captioner.errors import CaptionerError, UsageError
from captioner.images import load_pixels
from captioner.model.checkpoint import load_checkpoint
from captioner.networks.vision_transformer import merged_features
from captioner.runtime.onnx_runtime import OnnxEncoder
from captioner.runtime.torch_runtime import load_encoder
from captioner.training.encoders import calibrated, describe_encoder, tunable_encoder


def cosine(first, second):
    return (first * second).sum() / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.fixture(scope="module")
def clip():
    return load_checkpoint("transformer").encoder


@torch.no_grad()
def test_our_attention_pool_equals_timm_s(clip):
    encoder = load_encoder(clip)
    pixels = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)
    planes = (pixels.permute(0, 3, 1, 2) - encoder.pixel_mean) / encoder.pixel_deviation
    torch.testing.assert_close(encoder(pixels)[1], encoder.network(planes))


@torch.no_grad()
def test_the_int8_encoder_is_close_to_pytorch_on_real_photos(clip, sample_photos):
    pixels = np.stack([load_pixels(path, 224) for path in sample_photos[:4]])
    cells, summary = OnnxEncoder(clip)(pixels)
    exact_cells, exact_summary = load_encoder(clip)(torch.tensor(pixels))
    assert cosine(cells, exact_cells.numpy()) > 0.95
    assert cosine(summary, exact_summary.numpy()) > 0.98


@torch.no_grad()
def test_torchvision_s_resnet_gives_torchvision_s_features_on_both_runtimes(tmp_path, monkeypatch, boxes):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    torch.manual_seed(0)
    original = torchvision.models.resnet18().eval()
    (placed := tmp_path / "encoders" / "timm--resnet18.tv_in1k").mkdir(parents=True)
    save_file(original.state_dict(), placed / "model.safetensors")
    stored = describe_encoder("torchvision/resnet18")
    assert stored.weights == {}

    pixels = load_pixels(boxes / "00.png", 224)[None]
    planes = torchvision.transforms.functional.normalize(
        torch.tensor(pixels).permute(0, 3, 1, 2) / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    wanted = torch.nn.Sequential(*list(original.children())[:-2])(planes).flatten(2).transpose(1, 2).numpy()
    np.testing.assert_allclose(OnnxEncoder(stored)(pixels)[0], wanted, atol=1e-3)
    rounded = calibrated(stored, sorted(boxes.glob("*.png"))[:4])
    assert rounded.calibration
    assert cosine(OnnxEncoder(rounded)(pixels)[0], wanted) > 0.99


@torch.no_grad()
def test_a_vgg_can_stop_before_its_last_pooling(tmp_path, boxes):
    torch.manual_seed(0)
    layers = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["A"])
    weights = {f"features.{name}": tensor for name, tensor in layers.state_dict().items()}
    save_file(weights | {"pre_logits.fc1.bias": torch.zeros(4096)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"architecture": "vgg11"}')
    stored = describe_encoder(str(tmp_path), before_pooling=True)
    assert (stored.config.rows, stored.config.columns, stored.config.channels) == (14, 14, 512)
    assert len(stored.weights) == len(weights)

    pixels, encoder = load_pixels(boxes / "00.png", 224)[None], tunable_encoder(stored, 1)
    planes = (torch.tensor(pixels).permute(0, 3, 1, 2) - encoder.pixel_mean) / encoder.pixel_deviation
    wanted = layers[:-1](planes).flatten(2).transpose(1, 2)
    torch.testing.assert_close(encoder(torch.tensor(pixels))[0], wanted)
    np.testing.assert_allclose(OnnxEncoder(stored)(pixels)[0], wanted, atol=1e-5)
    tuned = {name.split(".")[2] for name, value in encoder.named_parameters() if value.requires_grad}
    assert tuned == {"16", "18"}


def test_an_encoder_that_int8_would_spoil_stays_in_float(tiny_encoder, boxes, monkeypatch):
    monkeypatch.setattr("captioner.training.encoders.MIN_INT8_COSINE", 1.0)
    assert calibrated(describe_encoder(str(tiny_encoder)), [boxes / "00.png"]).calibration == {}


def tiny_vision_transformer(folder):
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "test_vit"}')
    return str(folder)


def test_a_vision_transformer_trains_and_captions_in_int8(command, boxes, tmp_path):
    encoder = tiny_vision_transformer(tmp_path)
    assert main(command(tmp_path / "model", encoder=encoder, epochs=10)) == 0
    assert load_checkpoint(tmp_path / "model").encoder.config.int8_rows
    caption = captioner.load(tmp_path / "model").caption(boxes / "00.png")
    assert (caption.text, caption.attention.shape) == ("A red box on a table.", (6, 10, 10))


def test_a_vision_transformer_s_last_blocks_can_be_unfrozen(tmp_path):
    encoder = tunable_encoder(describe_encoder(tiny_vision_transformer(tmp_path)), 2)
    tuned = {
        name.split(".")[2]
        for name, value in encoder.named_parameters()
        if value.requires_grad and "blocks" in name
    }
    assert tuned == {"4", "5"}


@torch.no_grad()
def test_merging_tokens_that_are_alike_changes_nothing_and_keeps_each_cell_in_its_place():
    torch.manual_seed(0)
    network = timm.create_model("test_vit", class_token=False, global_pool="map").eval()
    network.pos_embed.zero_()
    planes = (
        torch.randn(2, 3, 10, 5).repeat_interleave(16, 2).repeat_interleave(32, 3)
    )  # cells in equal pairs
    cells, summary = merged_features(network, planes, (0, 30))
    torch.testing.assert_close(cells, network.forward_features(planes), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(summary, network.forward_head(cells, pre_logits=True))


@torch.no_grad()
def test_the_large_encoder_with_merging_and_int8_is_close_to_the_whole_one(sample_photos):
    stored = load_checkpoint("large").encoder
    pixels = np.stack([load_pixels(path, 224) for path in sample_photos[:2]])
    whole = load_encoder(replace(stored, config=replace(stored.config, merges=())))
    assert cosine(OnnxEncoder(stored)(pixels)[1], whole(torch.tensor(pixels))[1].numpy()) > 0.96


def test_only_the_last_stages_are_unfrozen(clip):
    tuned = {name for name, value in tunable_encoder(clip, 1).named_parameters() if value.requires_grad}
    assert {".".join(name.split(".")[1:3]) for name in tuned if "stages" in name} == {"stages.3"}
    with pytest.raises(UsageError, match="at most 4"):
        tunable_encoder(replace(clip), 5)


def test_a_whole_vision_transformer_can_be_unfrozen(tmp_path):
    encoder = tunable_encoder(describe_encoder(tiny_vision_transformer(tmp_path)), None)
    frozen = {name for name, value in encoder.named_parameters() if not value.requires_grad}
    assert frozen == {"network.head.weight", "network.head.bias"}


def test_bad_encoders_are_named(tmp_path, tiny_encoder):
    with pytest.raises(UsageError, match="unknown encoder 'resnet51'"):
        describe_encoder("resnet51")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    (tmp_path / "model.safetensors").write_bytes((tiny_encoder / "model.safetensors").read_bytes())
    with pytest.raises(CaptionerError, match=r"model\.safetensors does not fit"):
        describe_encoder(str(tmp_path))


@pytest.mark.parametrize("name", ["transformer", "large", "lstm"])
def test_the_fast_path_reads_a_sentence_as_pytorch_does(name, sample_photos):
    fast, exact = captioner.load(name), captioner.load(name, device="torch")
    for path in sample_photos[:3]:
        caption = exact.caption(path)
        again = fast.explain(path, caption.text)
        assert np.abs(np.subtract(again.probabilities, caption.probabilities)).mean() < 0.06
        assert cosine(again.attention, caption.attention) > 0.9


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(UsageError, match="'cuda:99' is not available"):
        captioner.load(device="cuda:99")
