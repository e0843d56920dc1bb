"""Trained personas: LoRA adapters by SFT, DPO and GRPO. Only the modules that fit them import torch."""
