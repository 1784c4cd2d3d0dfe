from django.dispatch import Signal

# Sent after a commit that gave the workers something to do. It is only a hint to look sooner.
run_ready = Signal()
