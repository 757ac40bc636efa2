"""The manual's recipes for UNI and Virchow, on shrunken models with their architectures and configs."""

import json
import re
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from small_runs import settings_for, small

from tdlib.errors import InputError
from tdlib.own.labeller import Labeller
from tdlib.train import train
from tdlib.train.feature_cache import FeatureCache
from tdlib.train.models import Backbone

MANUAL = (Path(__file__).parents[2] / "docs" / "wilds.md").read_text(encoding="utf-8")
RECIPES = {
    name.lower(): yaml.load(text, yaml.BaseLoader)
    for text, name in re.findall(r"```yaml\n(model: hf-hub:\S+/(\w+)\n.*?)```", MANUAL, re.DOTALL)
}
SHRUNKEN = {"embed_dim": 16, "depth": 1, "num_heads": 2}
VIRCHOW = {"init_values": 1e-5, "mlp_ratio": 5.375, "global_pool": "", "dynamic_img_size": True}


@pytest.fixture
def publish(tmp_path):
    """Save a model as its publisher builds it. Give its recipe, and the features that its card computes."""
    import timm

    def publish(name, registers=0):
        if name == "uni":
            architecture, stated = "vit_large_patch16_224", SHRUNKEN
            passed = {"init_values": 1e-5, "dynamic_img_size": True}
        else:
            architecture, stated = "vit_huge_patch14_224", SHRUNKEN | VIRCHOW | {"reg_tokens": registers}
            passed = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
        model = timm.create_model(architecture, num_classes=0, **stated, **passed).eval()
        for weight in model.parameters():
            torch.nn.init.normal_(weight, std=0.3)
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        config = {"architecture": architecture, "model_args": stated, "pretrained_cfg": {"num_classes": 0}}
        (tmp_path / "config.json").write_text(json.dumps(config))

        def features(images):
            output = model(images)
            return (
                output if name == "uni" else torch.cat([output[:, 0], output[:, 1 + registers :].mean(1)], -1)
            )

        return RECIPES[name] | {"model": f"local-dir:{tmp_path}"}, features

    return publish


@pytest.mark.parametrize(("name", "registers"), [("uni", 0), ("virchow", 0), ("virchow", 4)])
def test_a_recipe_gives_the_features_of_the_models_card(name, registers, publish):
    recipe, features = publish(name, registers)
    settings, images = settings_for("erm", **recipe), torch.randint(256, (2, 3, 112, 112), dtype=torch.uint8)
    backbone = Backbone(settings.model, settings.pretrained, (112, 112), **settings.built).eval()
    torch.testing.assert_close(backbone(images), features(backbone.normalise(images)))
    with pytest.raises(InputError, match="model_args must hold") as error:
        Backbone(settings.model, True, (112, 112))
    assert "connection" not in str(error.value)


@pytest.mark.parametrize("probe", [True, False])
def test_a_run_on_virchow_trains_and_labels_with_both_kinds_of_token(probe, publish, tmp_path):
    changes = publish("virchow", 4)[0] | {"size": 28, "probe": probe, "steps": 1, "evaluations": 1}
    run = train(settings_for("erm", **changes), small("sim-cameras"), tmp_path / "runs")
    assert load_file(run.weights_path(1))["head.weight"].shape[1] == 2 * SHRUNKEN["embed_dim"]
    images = torch.from_numpy(small("sim-cameras").images([0]))[..., :14, :14]
    assert Labeller(run, "cpu").model(images).shape == (1, len(small("sim-cameras").classes))


def test_features_are_cached_apart_for_each_pooling_and_each_set_of_arguments(tmp_path):
    changes = [{}, {"pooling": "mean"}, {"pooling": "class"}, {"model_args": {"act_layer": "torch.nn.SiLU"}}]
    every = [settings_for("erm", model="test_vit", probe=True, **each) for each in changes]
    assert len({FeatureCache(each, (32, 32), "cpu", "float32", tmp_path).folder for each in every}) == 4


def test_arguments_mean_the_same_from_a_file_the_command_line_python_and_a_stored_run():
    spellings = [
        {"qkv_bias": "False", "init_values": "1e-5", "patch_size": ["8", "8"], "global_pool": ""},
        "{init_values: 0.00001, patch_size: [8, 8], qkv_bias: false, global_pool: ''}",
        {"global_pool": "", "init_values": 1e-5, "patch_size": (8, 8), "qkv_bias": False},
    ]
    (stored,) = {settings_for("erm", model="test_vit", model_args=each).model_args for each in spellings}
    assert json.loads(stored) == spellings[2] | {"patch_size": [8, 8]}
    assert settings_for("erm", model="test_vit", model_args=stored).model_args == stored


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_args": "init_values=1e-5"}, "it must be like"),
        ({"model_args": "{act_layer: nn.SiLU}"}, "a class in torch.nn or timm.layers"),
        ({"model_args": "{act_layer: torch.nn.Silu}"}, "no attribute 'Silu'"),
        ({"model_args": "{init_value: 1}"}, "init_value"),
        ({"model_args": "{checkpoint_path: weights}"}, "choose the weights"),
        ({"model_args": "{depth: 2}", "model": "small_cnn"}, "needs a model from timm"),
        ({"pooling": "mean", "model": "test_resnet"}, "lacks the tokens"),
        ({"pooling": "class", "model_args": "{class_token: false, global_pool: avg}"}, "lacks the tokens"),
    ],
)
def test_bad_arguments_are_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        settings = settings_for("erm", **{"model": "test_vit"} | changes)
        Backbone(settings.model, False, (32, 32), **settings.built)
