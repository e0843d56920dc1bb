"""Trained personas: LoRA adapters by SFT, DPO and GRPO. Only `fitting` imports torch."""
