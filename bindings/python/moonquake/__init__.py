"""Moonquake's transfer engine, with the class that vLLM and SGLang call."""

from moonquake.engine import TransferEngine, TransferNotify, TransferOpcode

__all__ = ["TransferEngine", "TransferNotify", "TransferOpcode"]
