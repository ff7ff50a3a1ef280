"""Where the networks run, and at what precision."""

from dataclasses import dataclass

import torch

from givekws.errors import UserError


@dataclass(frozen=True)
class Runtime:
    """The precision `auto` trains in bfloat16 where the hardware has it, and gives features and scores in float32."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    precision: str = "auto"

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            torch.empty(1, device=device)
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(f"cannot use the device '{device}': {reason}. Try --device cpu.") from None
        return cls(torch.device(device), precision)

    def dtype(self, training: bool = False) -> torch.dtype:
        fast = self.precision == "auto" and training and self._has_bfloat16()
        return torch.bfloat16 if fast or self.precision == "bfloat16" else torch.float32

    def autocast(self, training: bool = False) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype(training) == torch.bfloat16)

    def _has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
