"""Starts each owner's evaluations, and keeps their results."""

import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ...chat.compare.model_sweep import ModelSweep
from ...chat.cursor import ChatCursor
from ...chat.previews import ChatPreviews
from ...chat.prompt.builder import PromptBuilder
from ...errors import Busy, NotFound
from ...generation.models.manager import ModelManager
from ...owners import Owner
from ...store.chats import ChatStore
from ...store.database import Database
from ...store.lab import LabRecords
from ..runner import LabRunner
from .corpus import Corpus, Source, chat_source
from .job import EvaluationJob
from .records import Disagreement, Disagreements, Evaluation


class Evaluations:
    """Connects evaluations to the models, the chats and the database."""

    def __init__(
        self,
        database: Database,
        store: ChatStore,
        previews: ChatPreviews,
        builder: PromptBuilder,
        models: ModelManager,
        sweep: ModelSweep,
        runner: LabRunner,
        scratch: Path,
    ) -> None:
        self.records = LabRecords(database, "evaluation", Evaluation)
        # These have the ids of their evaluations.
        self._disagreements = LabRecords(database, "disagreement", Disagreements)
        # It makes a job whose result is not kept.
        self.new_job = partial(
            EvaluationJob, models=models, sweep=sweep, builder=builder, scratch=scratch
        )
        self._database = database
        self._store = store
        self._previews = previews
        self._runner = runner

    def chat_source(self, owner: Owner, chat_id: str) -> Source:
        """Returns the replies on the branch that a chat shows."""
        chat = self._store.get(owner, chat_id)
        conversation = self._previews.conversation_at(owner, ChatCursor(chat_id), chat.settings)
        return chat_source(chat.shown_title, conversation)

    def start(self, owner: Owner, names: Sequence[str], corpus: Corpus) -> EvaluationJob:
        """Starts an evaluation, which is saved as each model's result comes."""
        job = self.new_job(owner, names, corpus)
        job.record_id = secrets.token_hex(8)
        job.save = partial(self._save, owner, job.record_id)
        self._runner.start(job)
        return job

    def disagreements_of(self, owner: Owner, record_id: str) -> Sequence[Disagreement]:
        try:
            return self._disagreements.get(owner, record_id).places
        except NotFound:  # a rescue may have saved the evaluation alone
            return ()

    def delete(self, owner: Owner, record_id: str) -> None:
        job = self._runner.latest(owner, EvaluationJob)
        if job and job.is_running and job.record_id == record_id:
            raise Busy("This evaluation is still running. Stop it first.")
        with self._database.transaction():
            self.records.delete(owner, record_id)
            self._disagreements.delete(owner, record_id)

    def _save(
        self, owner: Owner, record_id: str, evaluation: Evaluation, places: Disagreements
    ) -> None:
        with self._database.transaction():
            self.records.save(owner, record_id, evaluation)
            self._disagreements.save(owner, record_id, places)
