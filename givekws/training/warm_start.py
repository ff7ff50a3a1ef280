"""Fine-tuning: a warm start from another model, and parts held fixed."""

import logging
from collections.abc import Sequence

import torch

from givekws.config import Config
from givekws.errors import UserError, unknown
from givekws.model.folder import ModelFolder
from givekws.model.heads import Heads, head_branches
from givekws.model.network import Network

log = logging.getLogger(__name__)


@torch.no_grad()
def warm_start(network: Network, config: Config, source: ModelFolder) -> None:
    """Load each part that the source has too, from the same plugin and in the same shape. Say what was loaded."""
    old = source.load_network()
    old_parts = dict(old.named_children())
    same_plugin = {"fusion": config.fusion == source.config.fusion, "matchers": config.matcher == source.config.matcher}
    loaded: list[str] = []
    fresh: list[str] = []
    for name, part in network.named_children():
        if name == "heads" or not part.state_dict():
            continue
        theirs = old_parts[name].state_dict() if name in old_parts and same_plugin.get(name, True) else {}
        fitting = {
            k: theirs[k] for k, ours in part.state_dict().items() if k in theirs and theirs[k].shape == ours.shape
        }
        missing = part.load_state_dict(fitting, strict=False).missing_keys
        if fitting:
            loaded.append(name)
        fresh += dict.fromkeys(f"{name}.{key.split('.')[0]}" if fitting else name for key in missing)
    heads = _take_heads(network.heads, old.heads) if "matchers" in loaded else []
    for names, chosen in ((loaded, heads), (fresh, [name for name in network.heads.trained if name not in heads])):
        if chosen:
            names.append(f"heads ({', '.join(chosen)})")
    log.info(f"loaded from {source.path}: {', '.join(['the encoders', *loaded])}")
    log.info(f"starting fresh: {', '.join(fresh) or 'nothing'}")


def _take_heads(new: Heads, old: Heads) -> list[str]:
    shared = [name for name in new.trained if name in old.trained]
    taken = [name for name in shared if all(new.widths[b] == old.widths[b] for b in head_branches(name))]
    for name in taken:
        row, old_row = new.trained.index(name), old.trained.index(name)
        new.weight[row, new.columns[row]] = old.weight[old_row, old.columns[old_row]]
        new.bias[row] = old.bias[old_row]
    return taken


def freeze(network: Network, parts: Sequence[str]) -> None:
    """Hold parts fixed, such as `fusion` or `projections.text`."""
    modules = dict(network.named_modules())
    for name in parts:
        if not name or name not in modules:
            raise UserError(f"training.freeze: {unknown('part', name, [n for n in modules if n and n.count('.') < 2])}")
        modules[name].requires_grad_(False)
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise UserError("training.freeze leaves nothing to train")
