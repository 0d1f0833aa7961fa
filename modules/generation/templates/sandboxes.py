"""The processes in which chat templates run, and their limits. Jinja's own sandbox has none."""

from ...workers.client import PACKAGE, WorkerLimits
from ...workers.sandbox import Sandbox

MEMORY_BYTES = 10**9
MIN_CPU_SECONDS = 2
MAX_CPU_SECONDS = 60
# Some templates compare each message with all the others. This many take them about a second.
MESSAGES_IN_A_SECOND = 350
# On a busy computer, a template may be slow without using the CPU for long.
EXTRA_ELAPSED_SECONDS = 30
PRELOAD = ("transformers.utils.chat_template_utils", f"{PACKAGE}.chat.prompt.chat_template")


def limits_for(messages: int) -> WorkerLimits:
    """Returns the limits for formatting a chat of this many messages."""
    allowance = MIN_CPU_SECONDS + round((messages / MESSAGES_IN_A_SECOND) ** 2)
    cpu_seconds = min(allowance, MAX_CPU_SECONDS)
    return WorkerLimits(cpu_seconds + EXTRA_ELAPSED_SECONDS, MEMORY_BYTES, cpu_seconds)


# They are apart, so that a template from a request or a file never holds up a model's own.
MODEL_TEMPLATES = Sandbox(limits_for(0), preload=PRELOAD)
OTHER_TEMPLATES = Sandbox(limits_for(0), preload=PRELOAD)
