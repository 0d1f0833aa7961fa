"""Keeps what is known of this computer's speed: its measurement, and the timings of replies."""

import contextlib
import platform
import threading
import time
from collections.abc import Callable
from dataclasses import replace

import psutil
from pydantic import BaseModel, ValidationError

from ...engine.budgets import usable_cores
from ...errors import BrokenModel, StorageFailed
from ...library.models.speed_estimate import (
    MachineProfile,
    Phase,
    SpeedEstimate,
    Timings,
    estimate_speed,
    in_short_chat,
)
from ...owners import LOCAL_OWNER
from ...store.preferences import Preferences
from ...workers.client import WorkerExited
from . import machine_profile
from .machine_profile import MeasurementJob
from .plan import Plan
from .reply_timing import ReplyTiming
from .workloads import Demands, planned_demands

PROFILE_MAX_AGE_SECONDS = 7 * 24 * 3600
# An estimate is the median of this many replies, so one that was disturbed does not move it.
KEPT_REPLIES = 5
KEPT_TIMINGS = 100
MIN_IDLE_SHARE = 0.75
STOP_SECONDS = 2


class SpeedRecord(BaseModel):
    """What is stored for one computer. The timings are in order of their last use."""

    profile: MachineProfile | None = None
    measured_at: float = 0
    history: tuple[Timings, ...] = ()


class Speeds:
    """Estimates the speeds of models, and learns from their replies. Any thread may call it."""

    def __init__(
        self, preferences: Preferences, threads: int | None, is_busy: Callable[[], bool]
    ) -> None:
        """`is_busy` says whether other work would disturb a measurement."""
        self._preferences = preferences
        self._threads = threads or usable_cores()
        self._is_busy = is_busy
        # A backup may be restored on another computer, to which the record does not apply.
        gibibytes = round(psutil.virtual_memory().total / 2**30)
        self._key = f"speed:{platform.system()} {platform.machine()} {self._threads} {gibibytes}"
        self._lock = threading.Lock()
        self._job: MeasurementJob | None = None
        try:
            stored = preferences.get(LOCAL_OWNER, self._key)
            self._record = SpeedRecord.model_validate_json(stored or "{}")
        except ValidationError:
            self._record = SpeedRecord()

    @property
    def is_measuring(self) -> bool:
        """Whether the first measurement is running, or is waiting for the model to be idle."""
        return bool(self._job and self._job.is_running and not self._record.profile)

    def measure_if_needed(self) -> None:
        """Starts a measurement if there is no recent one. One that failed is not tried again."""
        with self._lock:
            is_recent = time.time() - self._record.measured_at < PROFILE_MAX_AGE_SECONDS
            if not is_recent and not self._job:
                self._job = MeasurementJob(self._threads, self._is_busy, self._set_profile)
                self._job.start()

    def measured_profile(self, cancelled: threading.Event) -> MachineProfile | None:
        """Returns the last measurement, or takes one at once. None if that fails."""
        if not self._record.profile:
            with contextlib.suppress(WorkerExited):
                self._set_profile(machine_profile.measure_machine(self._threads, cancelled))
        return self._record.profile

    def estimate(self, demands: Demands) -> SpeedEstimate | None:
        record = self._record
        return estimate_speed(demands.workload, demands.placement, record.profile, record.history)

    def learn(self, plan: Plan, timing: ReplyTiming) -> None:
        """Adds the timing of a reply by a model that was loaded with this plan."""
        if plan.options.draft_model:  # its steps include the draft model's
            return
        try:
            demands = planned_demands(plan)
        except (BrokenModel, OSError):  # its files have been moved since the load
            return
        if not demands:
            return
        with self._lock:
            if timing.decode_seconds:
                seconds = in_short_chat(demands.workload, timing.decode_seconds, timing.context)
                self._add(demands, "decode", seconds)
            if timing.prefill_seconds:
                self._add(demands, "prefill", timing.prefill_seconds)
            self._save()

    def close(self) -> None:
        if self._job:
            self._job.cancel()
            self._job.wait(STOP_SECONDS)

    def _add(self, demands: Demands, phase: Phase, seconds: float) -> None:
        key = (demands.placement, demands.workload, phase)
        by_key = {(t.placement, t.workload, t.phase): t for t in self._record.history}
        earlier = by_key.pop(key).seconds if key in by_key else ()
        timings = Timings(*key, seconds=(*earlier, seconds)[-KEPT_REPLIES:])
        self._record.history = (*by_key.values(), timings)[-KEPT_TIMINGS:]

    def _set_profile(self, profile: MachineProfile) -> None:
        with self._lock:
            earlier = self._record.profile
            if earlier and not profile.gpu:  # a loaded model may have left no room to measure it
                profile = replace(profile, gpu=earlier.gpu)
            self._record.profile = profile
            # One that other programs disturbed is taken again in the next run.
            self._record.measured_at = time.time() if profile.idle_share >= MIN_IDLE_SHARE else 0
            self._save()

    def _save(self) -> None:
        with contextlib.suppress(StorageFailed):  # it still holds until Inglenook stops
            self._preferences.set(LOCAL_OWNER, self._key, self._record.model_dump_json())
