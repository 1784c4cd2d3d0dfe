"""The statements that every run pays for. Everything else uses the ORM."""

START_RUN = """
    INSERT INTO approvals_run (id, flow, started_by, on_behalf_of, idempotency_key,
        created, updated, due, status, epoch, lost_leases, cost, status_seq)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', 0, 0, 0, 1) ON CONFLICT DO NOTHING"""

# A running run is due when its lease has run out. Raising the epoch fences the last holder.
CLAIM_RUNS = """
    WITH ready AS MATERIALIZED (
        SELECT id FROM approvals_run WHERE due <= ? ORDER BY due LIMIT ? {skip_locked})
    UPDATE approvals_run SET status = 'running', epoch = epoch + 1, due = ?,
        lost_leases = CASE status WHEN 'running' THEN lost_leases + 1 ELSE 0 END
    WHERE id IN (SELECT id FROM ready)
    RETURNING id, epoch, lost_leases, (SELECT revision FROM approvals_control WHERE id = 1)"""

_LEASED = "WHERE id = ? AND epoch = ? AND status = 'running'"
_PROGRESS = "UPDATE approvals_run SET updated = ?, cost = ?, title_seq = coalesce(?, title_seq)"
KEEP_RUN = f"{_PROGRESS} {_LEASED}"
MOVE_RUN = f"{_PROGRESS}, status = ?, due = ?, status_seq = ? {_LEASED}"

# From outside a lease: it fences whichever worker holds the run.
TAKE_RUN = """
    UPDATE approvals_run SET updated = ?, status = ?, due = ?, status_seq = ?, epoch = epoch + 1
    WHERE id = ?"""

# The share lock makes a change of policy wait for this commit, or this commit see the change.
SAME_CONTROL = "SELECT 1 FROM approvals_control WHERE id = 1 AND revision = ? {for_share}"
READ_NEWER_CONTROL = "SELECT revision, state FROM approvals_control WHERE id = 1 AND revision <> ?"
BEFORE_DEADLINE = "SELECT 1 WHERE {now} < ?"

OPEN_CHECKPOINT = """
    INSERT INTO approvals_checkpoint (id, run_id, seq, kind, flow, tool, groups, opened, deadline,
        status)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending')"""
CLOSE_CHECKPOINT = """
    UPDATE approvals_checkpoint SET status = ?, closed = ? WHERE id = ? AND closed IS NULL"""

# One snapshot of a checkpoint, its run, and its stream from the request to the head.
READ_CHECKPOINT = """
    SELECT r.id, r.flow, r.started_by, r.on_behalf_of, c.status, e.line,
        (SELECT text FROM audit_body b WHERE b.stream = e.stream AND b.seq = e.seq)
    FROM approvals_checkpoint c
    JOIN approvals_run r ON r.id = c.run_id
    JOIN audit_entry e ON e.stream = 'run/' || c.run_id AND e.seq >= c.seq
    WHERE c.id = ? ORDER BY e.seq"""

LAST_TALLY = "SELECT seq, after, run FROM approvals_tally WHERE key = ? ORDER BY seq DESC LIMIT 1"
FIRST_TALLY_SINCE = """
    SELECT before FROM approvals_tally WHERE key = ? AND time > ? ORDER BY time, seq LIMIT 1"""
# Two calls that read the same total want the same number, and only one of them gets it.
ADD_TALLY = """
    INSERT INTO approvals_tally (key, seq, time, expires, before, after, run)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
KEEP_TALLY = "SELECT 1 FROM approvals_tally WHERE key = ? AND seq = ? {for_share}"
