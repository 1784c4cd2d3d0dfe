from django.dispatch import Signal

# Sent when a job has been queued. It is only a hint to look sooner.
job_ready = Signal()

# Sent with `streams` just before their bodies go. A receiver deletes what it derived from them.
erasing_streams = Signal()

# A receiver returns the names of the flows that are loaded.
flows_wanted = Signal()
