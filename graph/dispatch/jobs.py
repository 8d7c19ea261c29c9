"""Rows for background jobs."""

from typing import Any

from turngraph.dispatch.transaction import Applying
from turngraph.model.events import JobFinished
from turngraph.model.ids import new_id
from turngraph.model.kinds import JobStatus, Order
from turngraph.model.records import Job


def project_job(applying: Applying) -> None:
    data, writer, session_id = applying.data, applying.writer, applying.session.id
    job = writer.first(Job, Order.NEWEST_FIRST, session_id=session_id, job_id=data.job_id)
    # Hosts reuse ids such as process ids, so starting a job that has ended makes a new one.
    if job is None or (job.status is not JobStatus.RUNNING and applying.event.type == "job.started"):
        job = Job(
            id=new_id("job"),
            job_id=data.job_id,
            at=applying.at,
            status=JobStatus.RUNNING,
            session_id=session_id,
        )
        writer.add(job)
    changes: dict[str, Any] = {"name": data.name or job.name, "detail": data.detail or job.detail}
    if isinstance(data, JobFinished):
        changes |= {"status": JobStatus(data.status.upper()), "ended_at": applying.at}
    writer.update(job, **changes)
