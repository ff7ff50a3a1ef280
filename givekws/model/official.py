"""A checkpoint of the official MISP-QEKS code, as an ordinary model folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from givekws.config import ENCODER_KEYS, Config, parse_config
from givekws.encoders import ENCODERS
from givekws.encoders.folder import WEIGHTS, save_encoder
from givekws.errors import UserError
from givekws.fusion import fusions
from givekws.matchers import matchers
from givekws.model.folder import build_network, save_model
from givekws.model.network import Network
from givekws.registry import Choice
from givekws.utils.pickled import load_into, read_checkpoint
from givekws.utils.weights import below

INTEGER_SCALE = 32768.0
WHAT = "the official MISP-QEKS model"
# Ours, and theirs. A pair of theirs is joined into one of ours.
MODULES: dict[str, str | tuple[str, str]] = {
    "projections.text": "Text_Proj.projection_block",
    "projections.video": "Vide_Proj.projection_block",
    "projections.audio": "Audi_ErlProj.projection_block",
    "projections.query_audio": "Audi_QryProj.projection_block",
    "fusion.attention.query": "transformer_V_CAFE.W_q",
    "fusion.attention.key_value": ("transformer_V_CAFE.W_k", "transformer_V_CAFE.W_v"),
    "fusion.attention.out": "transformer_V_CAFE.final_linear",
    "fusion.first": "denoise_masking.conv1d_1",
    "fusion.second": "denoise_masking.conv1d_2",
}
MATCHER = {
    "query": "attention.queries",
    "key": "attention.keys",
    "value": "attention.values",
    "out": "attention.fc_out",
    "attention_norm": "norm1",
    "feed_forward_norm": "norm2",
    "feed_forward.0": "feed_forward.fc1",
    "feed_forward.2": "feed_forward.fc2",
}


def official_config(lip_checkpoint: Path | None, clean_scale: float) -> Config:
    """Give the official code's behaviour, in ordinary options."""
    settings = {
        "text_encoder_conf": {"dictionary": False},
        "audio_encoder_conf": {"exact": True, "scale": INTEGER_SCALE, "clean_scale": clean_scale},
        "visual_encoder": "cnn_resnet",
        "visual_encoder_conf": {"checkpoint": lip_checkpoint and str(lip_checkpoint), "mode": "as_extracted"},
        "fusion": "mask",
        "fusion_conf": fusions.complete(Choice("mask", {})).options,
        "matcher_conf": matchers.complete(Choice("xeq", {"pool": "enroll"})).options,
        "network": {
            "heads": ["t_a", "a_a", "ta_a", "ta_va", "tva_a", "tva_va"],
            "pad_to": {"text": 40, "video": 50, "audio": 100},
            "share_enroll_video": False,
        },
        "objectives": {"detection": 1.0, "alignment": 0.5, "contrastive": 0.1, "enhancement": 0.01},
    }
    return parse_config(settings, WHAT)


def import_xeq(checkpoint: Path, path: Path, lip_checkpoint: Path | None, clean_scale: float = INTEGER_SCALE) -> None:
    """Without the lip weights the model still scores dumped features, but cannot read video."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} exists already. Name a new folder.")
    content, config = read_checkpoint(checkpoint), official_config(lip_checkpoint, clean_scale)
    state = content.get("state_dict", content)
    state = below("module.", state) or state  # saved from DistributedDataParallel
    with tempfile.TemporaryDirectory() as scratch:
        folders = {stream: Path(scratch, stream) for stream in config.streams}
        for stream, folder in folders.items():
            choice = ENCODERS[stream].complete(config.choice(ENCODER_KEYS[stream]))
            encoder, known = ENCODERS[stream].build(choice), stream != "video" or lip_checkpoint
            if known:
                encoder.load_pretrained()
            save_encoder(folder, stream, choice, encoder)
            if not known:
                (folder / WEIGHTS).unlink()
        network = build_network(config, folders)
        try:
            load_into(network, _convert(state, network), checkpoint, WHAT)
        except KeyError as error:
            raise UserError(f"{checkpoint} is not a checkpoint of {WHAT}: it lacks {error.args[0]}") from None
        except RuntimeError:
            raise UserError(f"{checkpoint} is not a checkpoint of {WHAT}: its tensors have other shapes") from None
        save_model(path.absolute(), config, network, folders, {"imported": str(checkpoint)})


def _convert(theirs: Mapping[str, Any], network: Network) -> dict[str, Tensor]:
    modules = dict(MODULES)
    for branch in network.matchers:
        block = f"transformer_{branch.replace('_', '')}.layers.0"
        modules |= {f"matchers.{branch}.{ours}": f"{block}.{name}" for ours, name in MATCHER.items()}
        modules |= {f"matchers.{branch}.gru": f"gru_{branch}.gru", f"matchers.{branch}.final": f"gru_{branch}.fc"}
    for layer in (0, 1):
        modules[f"shared.norms.{layer}"] = f"mm_adapter.norm{layer + 1}"
        modules[f"shared.attentions.{layer}.out"] = f"mm_adapter.self_attn{layer + 1}.out_proj"

    state = {}
    for ours, names in modules.items():
        for key in network.get_submodule(ours).state_dict():
            parts = [names] if isinstance(names, str) else names
            suffix = "_l0" if ours.endswith("gru") else ""
            state[f"{ours}.{key}"] = torch.cat([theirs[f"{part}.{key}{suffix}"] for part in parts])
    for layer, key in [(layer, key) for layer in (0, 1) for key in ("weight", "bias")]:
        query, key_value = theirs[f"mm_adapter.self_attn{layer + 1}.in_proj_{key}"].tensor_split([network.dim])
        state[f"shared.attentions.{layer}.query.{key}"] = query
        state[f"shared.attentions.{layer}.key_value.{key}"] = key_value
    heads = network.heads  # whose branches stand in the official order
    weights = torch.cat([theirs[f"fc_{name}.weight"][0] for name in heads.names]).float()
    state["heads.weight"] = torch.zeros(heads.weight.shape).index_put((heads.columns,), weights)
    state["heads.bias"] = torch.cat([theirs[f"fc_{name}.bias"] for name in heads.names])
    return state
