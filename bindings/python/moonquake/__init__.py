"""Moonquake's transfer engine, with the class that vLLM and SGLang call."""

from moonquake.engine import TransferEngine

__all__ = ["TransferEngine"]
