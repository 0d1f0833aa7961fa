"""Whom stored things belong to."""

from typing import NewType

Owner = NewType("Owner", str)

LOCAL_OWNER = Owner("local")
