from django.dispatch import Signal

# Sent when a job has been queued. It is only a hint to look sooner.
job_ready = Signal()
